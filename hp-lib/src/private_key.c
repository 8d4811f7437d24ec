#include "private_key.h"

#include "secrets.h"

#include <openssl/core_names.h>
#include <openssl/params.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* In an ML-DSA private key these bytes are a hash of the public one (FIPS 204, algorithm 24). */
#define ML_DSA_HASH_START 64
#define ML_DSA_HASH_END 128

/* Whatever the whole key has and its public half lacks is private, known to us or not. */
struct halves {
    OSSL_PARAM *whole, *public;
};

static bool export(const EVP_PKEY *key, struct halves *halves)
{
    *halves = (struct halves){0};
    return EVP_PKEY_todata(key, EVP_PKEY_KEYPAIR, &halves->whole) == 1 &&
           EVP_PKEY_todata(key, EVP_PKEY_PUBLIC_KEY, &halves->public) == 1;
}

/* libhp's free erases what it is given until the seal. */
static void discard(struct halves *halves)
{
    OSSL_PARAM_free(halves->whole);
    OSSL_PARAM_free(halves->public);
}

/* Some versions of OpenSSL put "priv" into the public half too. */
static bool is_private(const OSSL_PARAM *value, const struct halves *halves)
{
    return value->data_type != OSSL_PARAM_UTF8_STRING && value->data_size >= SECRET_MIN_BYTES &&
           (strcmp(value->key, OSSL_PKEY_PARAM_PRIV_KEY) == 0 ||
            !OSSL_PARAM_locate_const(halves->public, value->key));
}

enum key_kind key_kind(const EVP_PKEY *key)
{
    if (EVP_PKEY_get_id(key) == EVP_PKEY_NONE)
        return KEY_PUBLIC;
    struct halves halves;
    enum key_kind kind = export(key, &halves) ? KEY_PUBLIC : KEY_UNREADABLE;
    for (const OSSL_PARAM *value = halves.whole; kind == KEY_PUBLIC && value->key; value++)
        if (is_private(value, &halves))
            kind = KEY_PRIVATE;
    discard(&halves);
    return kind;
}

/* A client can send such a piece, which must not then pass for a leak. */
static bool is_known_to_all(const EVP_PKEY *key, const struct halves *halves,
                            const unsigned char *bytes, size_t at)
{
    const char *type = EVP_PKEY_get0_type_name(key);
    if (type && strncmp(type, "ML-DSA", 6) == 0 && at >= ML_DSA_HASH_START && at < ML_DSA_HASH_END)
        return true;
    const OSSL_PARAM *public = OSSL_PARAM_locate_const(halves->public, OSSL_PKEY_PARAM_PUB_KEY);
    return public && memmem(public->data, public->data_size, bytes + at, SECRET_MIN_BYTES);
}

/*
 * The upper half of RSA's d is that of the modulus times a fraction, which can be guessed while e
 * is small. Numbers lie here with their lowest byte first, so it is the value's end.
 */
static size_t guessable_size(const struct halves *halves, const OSSL_PARAM *value)
{
    const OSSL_PARAM *e = OSSL_PARAM_locate_const(halves->public, OSSL_PKEY_PARAM_RSA_E);
    bool guessable =
        strcmp(value->key, OSSL_PKEY_PARAM_RSA_D) == 0 && e && e->data_size <= sizeof(uint64_t);
    return guessable && value->data_size / 2 >= SECRET_MIN_BYTES ? value->data_size / 2 : 0;
}

/* Adds the value in runs that libhp can hold. The last few bytes go with the piece before them. */
static enum hp_status declare_value(const EVP_PKEY *key, const struct halves *halves,
                                    const OSSL_PARAM *value)
{
    const size_t piece = SECRET_MIN_BYTES, guessable = guessable_size(halves, value);
    const size_t size = value->data_size - guessable;
    const unsigned char *bytes = value->data;
    enum hp_status status = guessable ? secrets_add_guessable(bytes + size, guessable) : HP_OK;
    for (size_t start = 0, at = 0; at + piece <= size && status == HP_OK; at += piece) {
        bool known = is_known_to_all(key, halves, bytes, at), last = at + 2 * piece > size;
        if (!known && !last && at - start < SECRET_MAX_BYTES - 3 * piece)
            continue;
        size_t end = known ? at : last ? size : at + piece;
        if (end > start)
            status = secrets_add(bytes + start, end - start);
        start = at + piece;
    }
    return status;
}

enum hp_status key_declare(const EVP_PKEY *key)
{
    struct halves halves;
    enum hp_status status = export(key, &halves) ? HP_OK : HP_ERROR_KEY;
    for (const OSSL_PARAM *value = halves.whole; status == HP_OK && value->key; value++)
        if (is_private(value, &halves))
            status = declare_value(key, &halves, value);
    discard(&halves);
    return status;
}
