/* Which memory is a connection's own: that of its pools and its buckets. */

#include "ap_hp.h"

#include "apr_allocator.h"

#include <dlfcn.h>

/* APR has no call that lists a pool's children. Every version starts so. */
typedef struct {
    apr_pool_t *parent, *child, *sibling;
} pool_links_t;

static void claim_pool(apr_pool_t *pool)
{
    const pool_links_t *links = (const pool_links_t *)pool;
    apr_allocator_t *allocator = apr_pool_allocator_get(pool);
    apr_memnode_t *first = (apr_memnode_t *)((char *)pool - APR_MEMNODE_T_SIZE);
    apr_memnode_t *node = first;
    apr_pool_t *child;

    /* A node from a shared allocator may have served another client before. */
    if (apr_allocator_owner_get(allocator) == pool) {
        hp_claim(allocator);
    }
    else if (allocator != apr_pool_allocator_get(links->parent)) {
        return;
    }
    do {
        hp_claim(node);
        node = node->next;
    } while (node != first);

    for (child = links->child; child;
         child = ((const pool_links_t *)child)->sibling) {
        claim_pool(child);
    }
}

void ap_hp_dismantle(struct hp_session *session)
{
    ap_hp_client_t *client = (ap_hp_client_t *)session;

    claim_pool(client->c->pool);
    if (client->tls) {
        hp_claim_tls(*client->tls);
    }
}

/* Buckets take their nodes with this call, and no list leads to them. */
apr_memnode_t *apr_allocator_alloc(apr_allocator_t *allocator, apr_size_t size)
{
    static apr_memnode_t *(*aprs)(apr_allocator_t *, apr_size_t);
    apr_memnode_t *node;

    /* Threads that race here store the same value. */
    if (!aprs) {
        aprs = dlsym(RTLD_NEXT, "apr_allocator_alloc");
    }
    node = aprs(allocator, size);
    hp_inherit(node, allocator);
    return node;
}
