#include "serve/server.h"

#include <malloc.h>

#include <csignal>
#include <map>

#include "import/jobs/members.h"
#include "serve/backlog.h"
#include "serve/channel.h"
#include "serve/handlers.h"
#include "serve/kernel_meta.h"
#include "serve/workers.h"
#include "support/parse_json.h"

namespace kiln::serve {
namespace {

using namespace jobs;

constexpr size_t kLongestEcho = 300;

/// A reply that repeats as much of the request's envelope as is there.
Reply reply_to(const Json& request) {
  Reply reply;
  const auto echo_number = [&](const char* key, int64_t& field) {
    if (request.contains(key) && is_int64(request[key])) field = request[key].get<int64_t>();
  };
  const auto echo_text = [](const Json& object, const char* key, std::string& field) {
    if (object.contains(key) && object[key].is_string())
      field = shortened(object[key].get<std::string>(), kLongestEcho);
  };
  echo_number("source_id", reply.id.source);
  echo_number("job_id", reply.id.job);
  echo_text(request, "job_type", reply.type);
  if (request.contains("job_content")) echo_text(request["job_content"], "fusion_op_name", reply.name);
  return reply;
}

std::string refusal(std::string_view cause) {
  Reply reply;
  reply.refuse(cause);
  return reply.to_json();
}

JobId read_id(const Json& object) {
  return {required<int64_t>(object, "source_id"), required<int64_t>(object, "job_id")};
}

const Handler& find_handler(const std::string& type) {
  std::vector<std::string> known = {"Initialize", "Finalize", "Query"};
  for (const Handler& handler : handlers()) {
    if (handler.type == type) return handler;
    known.emplace_back(handler.type);
  }
  fail("there is no job type {}; {}", quote(type), suggest(type, known));
}

class Server {
 public:
  explicit Server(const ServerOptions& options)
      : options_(options),
        channel_(options.requests, options.replies),
        workers_(options.job_timeout, {options.requests, options.replies}) {}

  void run() {
    while (true) {
      tend_workers();
      if (const std::optional<Line> line = channel_.take_line()) {
        if (!answer(*line)) return;
      } else if (channel_.has_ended()) {
        return;
      } else if (workers_.wait(channel_.requests())) {
        channel_.receive();
      }
    }
  }

 private:
  struct Ticket {
    JobId id;
    const Handler* handler;
    std::shared_ptr<const Settings> settings;
  };

  /// Returns whether the conversation goes on.
  bool answer(const Line& line) {
    if (line.is_too_long) return channel_.send(refusal(fmt::format("the line is over {} bytes long", kLongestLine)));
    if (line.text.empty() || line.text == "FINISH") {
      workers_.stop_all();
      channel_.send("ACK");
      return false;
    }
    if (is_nested_too_deeply(line.text))
      return channel_.send(refusal(fmt::format("the line nests over {} levels deep", kDeepestJson)));
    const Json request = Json::parse(line.text, nullptr, false);
    if (request.contains("job_type")) {
      is_in_akg_request_ = false;
      return channel_.send(answer_request(request, line.text));
    }
    if (line.text.starts_with("AKG") || is_in_akg_request_) {
      // A client may send the rest of such a request, although its first line was refused.
      is_in_akg_request_ = line.text != "AKG/WAIT";
      return channel_.send(refusal("AKG requests are not supported; send the operators as a FusionOpCompile job"));
    }
    channel_.send("ERR");
    fail("the request {} {}", quote(shortened(line.text, kLongestEcho)),
         request.is_discarded() ? "is not JSON" : "has no job_type");
  }

  std::string answer_request(const Json& request, const std::string& text) {
    Reply reply = reply_to(request);
    const bool is_query = reply.type == "Query";
    try {
      read_id(request);
      const auto earlier = replies_.find(reply.id);
      require(is_query || earlier == replies_.end() || earlier->second.status != Status::running,
              "a job with these ids is still running; give each job its own job_id");
    } catch (const Error& error) {
      reply.refuse(error.what());
      return reply.to_json();
    }
    // Clients poll in a tight loop, so queries must leave nothing behind.
    if (is_query) {
      dispatch(request, text, reply);
      return reply.to_json();
    }
    Reply& kept = replies_[reply.id] = reply;
    dispatch(request, text, kept);
    if (settings_ != nullptr && !settings_->requests_folder.empty()) keep_request(text, kept);
    return kept.to_json();
  }

  void dispatch(const Json& request, const std::string& text, Reply& reply) {
    const Handler* handler = nullptr;
    try {
      const auto type = required<std::string>(request, "job_type");
      object_member(request, "job_content");
      if (type != "Initialize" && type != "Finalize" && type != "Query") handler = &find_handler(type);
      require(type == "Initialize" || (settings_ != nullptr && (!is_finalized_ || type == "Query")),
              "the server is not initialised; send Initialize first");
    } catch (const Error& error) {
      return reply.refuse(error.what());
    }
    try {
      const Json& content = request["job_content"];
      if (reply.type == "Initialize") return initialize(content, reply);
      if (reply.type == "Finalize") return finalize(content, reply);
      if (reply.type == "Query") return query(read_id(content), reply);
      const Ticket ticket{reply.id, handler, settings_};
      if (handler->admit == nullptr) {
        start(ticket, text);
        return wait_for(reply);
      }
      handler->admit(content);
      backlog_.push(ticket, text);
    } catch (const std::exception&) {
      reply.fail_by_exception();
    }
  }

  void initialize(const Json& content, Reply& reply) {
    auto settings = std::make_shared<const Settings>(Settings::read(content, reply));
    // A worker waits for the lock, so that the wait has the limit of any job.
    start_worker(reply, {}, [&](const Path& /*scratch*/) {
      const LockedFile lock = lock_folder(settings->kernel_meta);
      return "Success";
    });
    wait_for(reply);
    if (reply.status != Status::success) return;
    settings_ = std::move(settings);
    is_finalized_ = false;
  }

  void finalize(const Json& content, Reply& reply) {
    const bool deletes = settings_->for_job(content, reply).debug_level == "0";
    backlog_ = {};
    tend_workers();
    workers_.stop_all();
    is_finalized_ = true;
    reply.succeed();
    for (auto& [id, other] : replies_) {
      if (other.status == Status::running) other.fail("stopped", "Finalize came before it had finished");
    }
    // It is the folder of Initialize, whatever this job names. Links are removed, not followed.
    std::error_code error;
    if (deletes) std::filesystem::remove_all(settings_->kernel_meta, error);
    require(!error, "{}: cannot delete it: {}", settings_->kernel_meta.string(), error.message());
  }

  void query(JobId id, Reply& reply) const {
    const auto target = replies_.find(id);
    if (target == replies_.end()) return reply.refuse(fmt::format("source {} has sent no job {}", id.source, id.job));
    reply.succeed(target->second.to_json());
  }

  void keep_request(const std::string& text, Reply& reply) const {
    const Path& folder = settings_->requests_folder;
    const std::string type = to_identifier(reply.type.substr(0, 32));
    try {
      create_folder(folder);
      write_file(folder / fmt::format("{}_{}_{}.json", type, reply.id.source, reply.id.job), text + '\n');
    } catch (const Error& error) {
      reply.say(Level::warning, fmt::format("the request was not kept: {}", error.what()));
    }
  }

  /// `body` runs in the worker, on the worker's copy of `reply`, and returns the result.
  void start_worker(Reply& reply, const Path& scratch_parent, const Workers::Task& body) {
    workers_.start(reply.id, scratch_parent, [&](const Path& scratch) {
      try {
        reply.succeed(body(scratch));
      } catch (const std::exception&) {
        reply.fail_by_exception();
      }
      return reply.to_json();
    });
  }

  void start(const Ticket& ticket, const std::string& text) {
    Reply& reply = replies_.at(ticket.id);
    try {
      const Json request = Json::parse(text);
      const Json& content = request["job_content"];
      const Settings settings = ticket.settings->for_job(content, reply);
      const bool writes = ticket.handler->admit != nullptr;
      start_worker(reply, writes ? settings.kernel_meta : Path(), [&](const Path& scratch) {
        return ticket.handler->run({content, settings, options_, reply, scratch});
      });
    } catch (const std::exception&) {
      reply.fail_by_exception();
    }
  }

  void wait_for(const Reply& reply) {
    while (reply.status == Status::running) {
      workers_.wait(-1);
      tend_workers();
    }
  }

  void tend_workers() {
    const std::vector<Workers::Ended> ended = workers_.collect();
    for (const auto& [id, report, failure] : ended) {
      Reply& reply = replies_.at(id);
      if (failure.empty() && !report.empty()) {
        reply.adopt(report);
      } else {
        reply.fail("worker_lost", failure.empty() ? "its worker left no report" : failure);
      }
    }
    while (!backlog_.empty() && workers_.count() < settings_->workers) {
      const auto [ticket, text] = backlog_.pop();
      start(ticket, text);
    }
#ifdef __GLIBC__
    if (!ended.empty() && workers_.count() == 0) malloc_trim(0);
#endif
  }

  ServerOptions options_;
  Channel channel_;
  Workers workers_;
  std::shared_ptr<const Settings> settings_;  // Null until Initialize has succeeded.
  std::map<JobId, Reply> replies_;
  Backlog<Ticket> backlog_;
  bool is_finalized_ = false;
  bool is_in_akg_request_ = false;
};

}  // namespace

void run_server(const ServerOptions& options) {
  // A client that has gone shows as a failed write.
  std::signal(SIGPIPE, SIG_IGN);
  Server(options).run();
}

}  // namespace kiln::serve
