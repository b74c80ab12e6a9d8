// For loader_lock.c, which defines the function.
void wait_for_allocator(void);

__attribute__((constructor)) static void construct(void) { wait_for_allocator(); }
