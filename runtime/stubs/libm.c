/* Stands in for libm.so.6 at link time. Only the user's own operators may need it, so it lists no names. */
