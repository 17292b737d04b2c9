#pragma once

#include "cpu.h"
#include "cpu_limits.h"
#include "kiln_runtime.h"
#include "program.h"
#include "system.h"

namespace kiln::runtime {

/// Each thread's own scratch. They lie end to end.
struct ThreadScratch {
  char* first;
  int64_t size;
};

/// Spreads the tasks of one launch at a time over threads: its own, or those of the caller's parallel-for.
///
/// Each thread starts on its own share of the tasks, so it stays on the same rows from layer to layer, and then
/// helps with the other shares. The caller waits for tasks, never for threads, so a worker that is asleep,
/// descheduled or lost in a fork costs only its help.
class ThreadPool {
 public:
  /// The pool must be zeroed. After a failure `stop` still has to be called.
  kiln_status start(const kiln_options& options) {
    lent_ = options.parallel_for;
    // Further threads could only take turns, and would spin away each other's time.
    threads_ = lent_ != nullptr ? options.threads : usable_cpus(options.threads);
    lent_context_ = options.parallel_context;
    shares_ = allocate_zeroed<Share>(threads_);
    if (shares_ == nullptr) return KILN_OUT_OF_MEMORY;
    for (int32_t i = 0; i < threads_; ++i) shares_[i].pool = this;
    if (lent_ != nullptr) return KILN_OK;
    process_ = getpid();
    for (; workers_ + 1 < threads_; ++workers_) {
      Share& share = shares_[workers_ + 1];
      if (pthread_create(&share.thread, nullptr, worker_main, &share) != 0) return KILN_NO_THREADS;
    }
    return KILN_OK;
  }

  void stop() {
    if (workers_ > 0 && process_ == getpid()) {
      __atomic_store_n(&stopping_, true, __ATOMIC_RELAXED);
      announce();
      for (int32_t i = 1; i <= workers_; ++i) pthread_join(shares_[i].thread, nullptr);
    }
    free(shares_);
  }

  /// Returns nonzero if any task did.
  int32_t run(const Work& launch, void* const* operands, ThreadScratch scratch) {
    launch_ = &launch;
    scratch_ = scratch;
    operands_ = operands;
    failed_ = 0;
    const int64_t most = int64_t{threads_} * kChunksPerShare;
    chunks_ = static_cast<int32_t>(launch.task_count < most ? launch.task_count : most);
    __atomic_store_n(&unfinished_, chunks_, __ATOMIC_RELAXED);
    for (int32_t i = 0; i < threads_; ++i) {
      __atomic_store_n(&shares_[i].unclaimed, share_start(i + 1) - share_start(i), __ATOMIC_RELEASE);
    }

    if (lent_ != nullptr) {
      lent_(lent_context_, lent_main, this, threads_);
    } else {
      announce();
      work(0);
    }
    for (int32_t spins = 0; __atomic_load_n(&unfinished_, __ATOMIC_ACQUIRE) != 0;) {
      if (spins < kSpins) {
        ++spins;
        relax();
      } else {
        sched_yield();
      }
    }
    return failed_;
  }

 private:
  static constexpr int32_t kChunksPerShare = 8;
  /// A few hundred microseconds: longer than the serial layers between two parallel ones.
  static constexpr int32_t kSpins = 10000;

  struct alignas(kCacheLine) Share {
    int32_t unclaimed;
    ThreadPool* pool;
    uintptr_t thread;
  };

  int32_t share_start(int32_t share) const { return chunks_ * share / threads_; }

  /// Takes the next chunk of a share and returns how many were left, or 0. Only a thread that holds a chunk may
  /// read the launch, since only then is the caller sure to be waiting for it.
  int32_t claim(int32_t share) {
    int32_t* unclaimed = &shares_[share].unclaimed;
    int32_t left = __atomic_load_n(unclaimed, __ATOMIC_RELAXED);
    while (left > 0 &&
           !__atomic_compare_exchange_n(unclaimed, &left, left - 1, true, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
    }
    return left;
  }

  void work(int32_t thread) {
    int32_t finished = 0;
    for (int32_t i = 0; i < threads_; ++i) {
      const int32_t share = (thread + i) % threads_;
      for (int32_t left = claim(share); left > 0; left = claim(share), ++finished) {
        const int64_t chunk = share_start(share + 1) - left;
        const int64_t begin = launch_->task_count * chunk / chunks_;
        const int64_t end = launch_->task_count * (chunk + 1) / chunks_;
        if (launch_->kernel(operands_, launch_->extents, scratch_.first + thread * scratch_.size, begin, end) != 0) {
          __atomic_store_n(&failed_, 1, __ATOMIC_RELAXED);
        }
      }
    }
    if (finished > 0) __atomic_fetch_sub(&unfinished_, finished, __ATOMIC_RELEASE);
  }

  void announce() {
    __atomic_fetch_add(&generation_, 1, __ATOMIC_SEQ_CST);
    if (__atomic_exchange_n(&has_sleepers_, false, __ATOMIC_SEQ_CST)) wake_all(&generation_);
  }

  uint32_t await_generation_after(uint32_t seen) {
    for (int32_t spins = 0;;) {
      const uint32_t now = __atomic_load_n(&generation_, __ATOMIC_ACQUIRE);
      if (now != seen) return now;
      if (spins < kSpins) {
        ++spins;
        relax();
      } else {
        __atomic_store_n(&has_sleepers_, true, __ATOMIC_SEQ_CST);
        sleep_while_equal(&generation_, seen);
      }
    }
  }

  static void* worker_main(void* own_share) {
    const auto* share = static_cast<Share*>(own_share);
    ThreadPool& pool = *share->pool;
    set_float_mode(kKernelFloatMode);
    for (uint32_t seen = 0;;) {
      seen = pool.await_generation_after(seen);
      if (__atomic_load_n(&pool.stopping_, __ATOMIC_RELAXED)) return nullptr;
      pool.work(static_cast<int32_t>(share - pool.shares_));
    }
  }

  static void lent_main(void* pool, int32_t index) {
    const KernelFloatScope float_scope;
    static_cast<ThreadPool*>(pool)->work(index);
  }

  Share* shares_;
  int32_t threads_;
  int32_t workers_;
  int process_;
  kiln_parallel_for lent_;
  void* lent_context_;

  alignas(kCacheLine) uint32_t generation_;
  bool has_sleepers_;
  bool stopping_;
  const Work* launch_;
  void* const* operands_;
  ThreadScratch scratch_;
  int32_t chunks_;

  alignas(kCacheLine) int32_t unfinished_;
  int32_t failed_;
};

}  // namespace kiln::runtime
