/* Stands in for libpthread.so.0 at link time. Before 2.34, glibc kept these two there. */
void pthread_create(void) {}
void pthread_join(void) {}
