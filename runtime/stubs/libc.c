/* Stands in for libc.so.6 at link time. Names without versions bind in any glibc, and in musl. */
void free(void) {}
void getauxval(void) {}
void getenv(void) {}
void getpid(void) {}
void madvise(void) {}
void memcpy(void) {}
void memmove(void) {}
void memset(void) {}
void posix_memalign(void) {}
void sched_yield(void) {}
void syscall(void) {}

/* For the runner alone. */
void __libc_start_main(void) {}
void _exit(void) {}
void clock_gettime(void) {}
void dup(void) {}
void dup2(void) {}
void read(void) {}
void write(void) {}
