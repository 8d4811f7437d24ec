#include "tls.h"

#include "private_key.h"
#include "secrets.h"
#include "traffic.h"

#include <openssl/err.h>
#include <openssl/kdf.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>
#include <stdlib.h>

/* A context's ticket keys start with a name, which every ticket shows in the clear. */
#define TICKET_NAME_BYTES 16
#define TICKET_KEYS_BYTES 80

struct registry {
    void **objects;
    size_t count;
};

static struct registry keys, contexts;
static bool watching, lost_track, in_use;
/* What a baseline has for ticket keys. The master draws them, so that its workers do not differ. */
static unsigned char false_ticket_keys[TICKET_KEYS_BYTES];

static void on_new(void *object, void *data, CRYPTO_EX_DATA *all, int index, long unused,
                   void *argument)
{
    struct registry *registry = argument;
    if (!watching)
        return;
    void **grown = realloc(registry->objects, (registry->count + 1) * sizeof object);
    if (!grown) {
        lost_track = true;
        return;
    }
    registry->objects = grown;
    registry->objects[registry->count++] = object;
}

static void on_free(void *object, void *data, CRYPTO_EX_DATA *all, int index, long unused,
                    void *argument)
{
    struct registry *registry = argument;
    for (size_t i = watching ? registry->count : 0; i-- > 0;) {
        if (registry->objects[i] == object) {
            registry->objects[i] = registry->objects[--registry->count];
            return;
        }
    }
}

bool tls_watch(void)
{
    watching = true;
    return traffic_init() &&
           CRYPTO_get_ex_new_index(CRYPTO_EX_INDEX_EVP_PKEY, 0, &keys, on_new, NULL, on_free) >=
               0 &&
           CRYPTO_get_ex_new_index(CRYPTO_EX_INDEX_SSL_CTX, 0, &contexts, on_new, NULL, on_free) >=
               0;
}

void tls_stop_watching(void)
{
    watching = false;
}

/* A first RSA signature caches copies of both primes. */
static void sign_once(EVP_PKEY *key)
{
    unsigned char signature[SECRET_MAX_BYTES];
    size_t size = sizeof signature;
    EVP_MD_CTX *signing = EVP_MD_CTX_new();
    if (signing && EVP_DigestSignInit(signing, NULL, NULL, NULL, key) == 1)
        EVP_DigestSign(signing, signature, &size, (const unsigned char *)"", 0);
    EVP_MD_CTX_free(signing);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type.
#define LOAD_ALL(type)                                                                             \
    static void ignore_##type(type *algorithm, void *unused) {}                                    \
    static void load_all_##type(void)                                                              \
    {                                                                                              \
        type##_do_all_provided(NULL, ignore_##type, NULL);                                         \
    }
// NOLINTEND(bugprone-macro-parentheses)
LOAD_ALL(EVP_CIPHER)
LOAD_ALL(EVP_MD)
LOAD_ALL(EVP_MAC)
LOAD_ALL(EVP_KDF)
LOAD_ALL(EVP_KEYMGMT)
LOAD_ALL(EVP_SIGNATURE)
LOAD_ALL(EVP_KEYEXCH)

void tls_warm_up(void)
{
    if (contexts.count == 0)
        return;
    in_use = true;
    arc4random_buf(false_ticket_keys, sizeof false_ticket_keys);
    ERR_set_mark();
    for (size_t i = 0; i < contexts.count; i++)
        traffic_follow(contexts.objects[i]);
    load_all_EVP_CIPHER();
    load_all_EVP_MD();
    load_all_EVP_MAC();
    load_all_EVP_KDF();
    load_all_EVP_KEYMGMT();
    load_all_EVP_SIGNATURE();
    load_all_EVP_KEYEXCH();
    for (size_t i = 0; i < keys.count; i++)
        if (key_kind(keys.objects[i]) == KEY_PRIVATE)
            sign_once(keys.objects[i]);
    ERR_pop_to_mark();
}

static enum hp_status replace_ticket_keys(SSL_CTX *context)
{
    unsigned char both[TICKET_KEYS_BYTES];
    if (!SSL_CTX_get_tlsext_ticket_keys(context, both, sizeof both))
        return HP_ERROR_SYSTEM;
    enum hp_status status = secrets_add(both + TICKET_NAME_BYTES, sizeof both - TICKET_NAME_BYTES);
    OPENSSL_cleanse(both, sizeof both);
    if (!SSL_CTX_set_tlsext_ticket_keys(context, false_ticket_keys, sizeof false_ticket_keys))
        return HP_ERROR_SYSTEM;
    return status;
}

/* A key in a token or an engine exports as a public one, yet the context signs with it. */
static bool holds_hidden_key(SSL_CTX *context)
{
    for (long which = SSL_CERT_SET_FIRST; SSL_CTX_set_current_cert(context, which);
         which = SSL_CERT_SET_NEXT)
        if (key_kind(SSL_CTX_get0_privatekey(context)) != KEY_PRIVATE)
            return true;
    return false;
}

enum hp_status tls_destroy_keys(void)
{
    enum hp_status status = lost_track ? HP_ERROR_SYSTEM : HP_OK;
    tls_reseed();
    for (size_t i = 0; i < contexts.count && status == HP_OK; i++) {
        status = holds_hidden_key(contexts.objects[i]) ? HP_ERROR_KEY
                                                       : replace_ticket_keys(contexts.objects[i]);
        /* The moved connection holds references that the baseline's count does not include. */
        for (int spare = 0; spare < 8; spare++)
            SSL_CTX_up_ref(contexts.objects[i]);
    }
    for (size_t i = keys.count; i-- > 0 && status == HP_OK;) {
        EVP_PKEY *key = keys.objects[i];
        if (key_kind(key) == KEY_PUBLIC)
            continue;
        status = key_declare(key);
        /* Drop every holder's reference. Freeing erases each copy, whatever its layout. */
        while (i < keys.count && keys.objects[i] == key)
            EVP_PKEY_free(key);
    }
    ERR_clear_error();
    return status;
}

bool tls_is_in_handshake(void *connection)
{
    unsigned char unused;
    return SSL_get_early_data_status(connection) == SSL_EARLY_DATA_ACCEPTED &&
           SSL_get_peer_finished(connection, &unused, 0) == 0;
}

void tls_detach_keys(void *connection)
{
    if (connection)
        SSL_certs_clear(connection);
}

void tls_reseed(void)
{
    if (!in_use)
        return;
    unsigned char discarded;
    RAND_poll();
    /* This thread's two generators follow the primary one at their next use. */
    RAND_bytes(&discarded, 1);
    RAND_priv_bytes(&discarded, 1);
}
