/* Debian's APR takes pool memory straight from mmap(), where libhp would see
 * no owner. The mmap() and munmap() here give APR's requests, and no one else's,
 * to malloc().
 */

#include "ap_hp.h"

#include <link.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ON_PAGE_BOUNDARY(address) ((uintptr_t)(address) % 4096 == 0)

/* With glibc, one block in 256 is on a boundary. With jemalloc, all are. */
#define MAX_TRIES 8

static uintptr_t apr_code, apr_code_size;
static int leave_alone;

void ap_hp_leave_nodes_alone(void)
{
    leave_alone = 1;
}

void ap_hp_keep_no_free_nodes(apr_allocator_t *allocator)
{
    /* A limit of 0 would mean none. */
    apr_allocator_max_free_set(allocator, 1);
}

static int find_apr(struct dl_phdr_info *object, size_t size, void *unused)
{
    int i;

    for (i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;

        if (segment->p_type == PT_LOAD
            && (uintptr_t)apr_allocator_create - start < segment->p_memsz) {
            apr_code = start;
            apr_code_size = segment->p_memsz;
        }
    }
    return 0;
}

__attribute__((constructor)) static void init(void)
{
    dl_iterate_phdr(find_apr, NULL);
}

#define CALLER_IS_APR() \
    ((uintptr_t)__builtin_return_address(0) - apr_code < apr_code_size)

/* munmap() tells a node from a real mapping by its being off the boundary. */
static void *allocate_node(size_t size, int tries)
{
    void *node = tries > 0 ? malloc(size) : NULL;

    if (node && ON_PAGE_BOUNDARY(node)) {
        void *unsuitable = node;

        node = allocate_node(size, tries - 1);
        free(unsuitable);
    }
    return node;
}

void *mmap(void *address, size_t size, int protection, int flags, int fd,
           off_t offset)
{
    void *node;

    if (CALLER_IS_APR() && flags == (MAP_PRIVATE | MAP_ANONYMOUS)
        && !leave_alone && (node = allocate_node(size, MAX_TRIES))) {
        return node;
    }
    return (void *)syscall(SYS_mmap, address, size, (long)protection,
                           (long)flags, (long)fd, offset);
}

int munmap(void *address, size_t size)
{
    if (CALLER_IS_APR() && !ON_PAGE_BOUNDARY(address)) {
        free(address);
        return 0;
    }
    return syscall(SYS_munmap, address, size);
}
