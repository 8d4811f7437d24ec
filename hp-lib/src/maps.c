#include "maps.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *next_field(const char *text)
{
    text += strcspn(text, " ");
    return text + strspn(text, " ");
}

bool mapping_parse(const char *line, struct mapping *mapping)
{
    char *rest;
    mapping->start = strtoull(line, &rest, 16);
    if (*rest != '-')
        return false;
    mapping->end = strtoull(rest + 1, NULL, 16);

    const char *modes = next_field(line);
    if (strcspn(modes, " ") != 4)
        return false;
    mapping->protection = (modes[0] == 'r' ? PROT_READ : 0) | (modes[1] == 'w' ? PROT_WRITE : 0) |
                          (modes[2] == 'x' ? PROT_EXEC : 0);

    const char *inode = next_field(next_field(next_field(modes)));
    const char *name = next_field(inode);
    mapping->inode = strtoull(inode, NULL, 10);
    if (modes[3] == 's')
        mapping->kind = MAPPING_SHARED;
    else if (name[0] != '\0' && name[0] != '[')
        mapping->kind = MAPPING_FILE;
    else if (strcmp(name, "[stack]") == 0)
        mapping->kind = MAPPING_STACK;
    else if (strncmp(name, "[v", 2) == 0)
        mapping->kind = MAPPING_KERNEL;
    else
        mapping->kind = MAPPING_ANONYMOUS;
    return mapping->start < mapping->end;
}

static bool read_lines(int file, struct maps *maps)
{
    size_t held = 0;
    ssize_t got;
    while ((got = read(file, maps->text + held, sizeof maps->text - held)) > 0) {
        held += (size_t)got;
        char *line = maps->text, *newline;
        while ((newline = memchr(line, '\n', held))) {
            *newline = '\0';
            if (maps->count == MAPS_MAX || !mapping_parse(line, &maps->items[maps->count]))
                return false;
            if (maps->items[maps->count].start != (uintptr_t)maps)
                maps->count++;
            held -= (size_t)(newline + 1 - line);
            line = newline + 1;
        }
        memmove(maps->text, line, held);
    }
    return got == 0 && held == 0;
}

struct maps *maps_read(void)
{
    /* A shared mapping never merges with a neighbour, so it can be told apart in the listing. */
    struct maps *maps = mmap(NULL, sizeof *maps, PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (maps == MAP_FAILED)
        return NULL;
    int file = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    bool complete = file >= 0 && read_lines(file, maps);
    if (file >= 0)
        close(file);
    if (!complete) {
        maps_free(maps);
        return NULL;
    }
    return maps;
}

void maps_free(struct maps *maps)
{
    munmap(maps, sizeof *maps);
}

bool mapping_same(const struct mapping *one, const struct mapping *other)
{
    return one->start == other->start && one->end == other->end && one->inode == other->inode;
}
