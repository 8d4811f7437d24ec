#include "notice.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

struct notice {
    uint32_t size;
    uint8_t hello[(32 << 10) - sizeof(uint32_t)];
};

/*
 * The file only gives the mapping a name. Other processes of the server's user could open it
 * through /proc, so it is sealed, and the Hello goes into a private copy.
 */
static struct notice *map_blank(void)
{
    int file = memfd_create("hp-hello", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file < 0)
        return MAP_FAILED;
    struct notice *notice = MAP_FAILED;
    if (ftruncate(file, sizeof *notice) == 0 &&
        fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) == 0)
        notice = mmap(NULL, sizeof *notice, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
    close(file);
    return notice;
}

void notice_post(const Hp__Hello *hello)
{
    struct notice *notice;
    if (hp__hello__get_packed_size(hello) > sizeof notice->hello)
        return;
    if ((notice = map_blank()) == MAP_FAILED)
        return;
    /* No fork is the worker that it speaks of. */
    madvise(notice, sizeof *notice, MADV_DONTFORK);
    notice->size = (uint32_t)hp__hello__pack(hello, notice->hello);
    mprotect(notice, sizeof *notice, PROT_READ);
}
