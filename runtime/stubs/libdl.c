/* Stands in for libdl.so.2 at link time. Before 2.34, glibc kept these there. */
void dlerror(void) {}
void dlopen(void) {}
void dlsym(void) {}
