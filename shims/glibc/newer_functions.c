/* The static LLVM, libstdc++ and libgcc call two functions that are newer than glibc 2.34. With these private versions
 * libkiln also loads on Ubuntu 22.04, RHEL 9 and Amazon Linux 2023. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#if __GLIBC_PREREQ(2, 36)
uint32_t arc4random(void) {
  uint32_t value = 0;
  if (getentropy(&value, sizeof value) != 0) abort();
  return value;
}
#endif

#if __GLIBC_PREREQ(2, 35) && DLFO_EH_SEGMENT_TYPE == PT_GNU_EH_FRAME && !DLFO_STRUCT_HAS_EH_DBASE
struct Search {
  uintptr_t address;
  uintptr_t frame_table;
};

static int search_object(struct dl_phdr_info* object, size_t size, void* context) {
  (void)size;
  struct Search* search = context;
  int holds_address = 0;
  search->frame_table = 0;
  for (int i = 0; i < object->dlpi_phnum; ++i) {
    const ElfW(Phdr)* segment = &object->dlpi_phdr[i];
    const uintptr_t start = object->dlpi_addr + segment->p_vaddr;
    if (segment->p_type == PT_LOAD && search->address - start < segment->p_memsz) holds_address = 1;
    if (segment->p_type == PT_GNU_EH_FRAME) search->frame_table = start;
  }
  return holds_address;
}

/* Only the unwinder calls this, and it reads only dlfo_eh_frame. Before glibc 2.35 it made the same search itself. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming) */
int _dl_find_object(void* address, struct dl_find_object* result) {
  struct Search search = {(uintptr_t)address, 0};
  if (!dl_iterate_phdr(search_object, &search)) return -1;
  /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
  *result = (struct dl_find_object){.dlfo_eh_frame = (void*)search.frame_table};
  return 0;
}
#endif
