/* What a baseline holds of keys. A process is sealed once, so each test has a fork of its own. */
#include "hp.h"
#include "pem.h"
#include "state.h"
#include "unit.h"

#include <openssl/core_names.h>
#include <openssl/param_build.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define WANTED_BYTES 32768
#define MODULUS_AT 16384

/* Shared memory is in no baseline, so the tests' own copies lie there. */
static unsigned char *wanted;

static void ignore_plan(void *request, struct hp_plan *plan) {}
static void ignore(void *request) {}
static void serve(void) {}

static int resume(void *request, void *saved)
{
    return -1;
}

static const struct hp_adapter adapter = {sizeof adapter, 4096,   1,    ignore_plan,
                                          ignore,         resume, serve};

static void assert_in_fork(bool (*check)(void))
{
    pid_t child = fork();
    if (child == 0) {
        wanted =
            mmap(NULL, WANTED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        arc4random_buf(wanted, WANTED_BYTES);
        setenv("HP_SOCKET", "/nonexistent", 1);
        _exit(hp_init(&adapter) == HP_OK && check() ? 0 : 1);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static bool in_pages(size_t at)
{
    return memmem((void *)state.hello.address, state.hello.pages_size, wanted + at, 16);
}

static bool in_manifest(size_t at)
{
    return memmem((char *)state.hello.address + state.hello.pages_size, state.hello.manifest_size,
                  wanted + at, 16);
}

/* No real key of OpenSSL 3.0's is this large. ML-DSA-87, in later versions, is. */
static EVP_PKEY *rsa_key(size_t private_size)
{
    OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    /* OpenSSL 3.5 refuses an exponent that is larger than the modulus. */
    BIGNUM *n = BN_lebin2bn(wanted + MODULUS_AT, (int)private_size + 256, NULL), *e = BN_new();
    BIGNUM *d = BN_lebin2bn(wanted, (int)private_size, NULL);
    BN_set_word(e, 65537);
    OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, n);
    OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, e);
    if (private_size)
        OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_D, d);
    OSSL_PARAM *values = OSSL_PARAM_BLD_to_param(builder);
    EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new_from_name(NULL, "RSA", NULL);
    EVP_PKEY *key = NULL;
    EVP_PKEY_fromdata_init(maker);
    EVP_PKEY_fromdata(maker, &key, EVP_PKEY_KEYPAIR, values);
    OSSL_PARAM_free(values);
    BN_free(d);
    return key;
}

static bool large_key_is_moved_to_the_manifest(void)
{
    /* Each half of the exponent is larger than one secret may be. */
    const size_t half = 4896;
    bool right = rsa_key(2 * half) && hp_seal() == HP_OK;
    for (size_t at = 0; right && at < 2 * half; at += 16)
        right = !in_pages(at) && in_manifest(at);
    return right && in_pages(MODULUS_AT) && !in_manifest(MODULUS_AT);
}

TEST(a_key_of_any_size_is_removed_and_searched_for)
{
    assert_in_fork(large_key_is_moved_to_the_manifest);
}

static bool public_keys_are_sealed(void)
{
    return rsa_key(0) && EVP_PKEY_new() && hp_seal() == HP_OK && in_pages(MODULUS_AT);
}

/* A key in a token looks like this: it signs, and exports only its public half. */
static bool hidden_key_is_refused(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    EVP_PKEY *key = rsa_key(0);
    X509 *certificate = X509_new();
    SSL_CTX_set_security_level(context, 0);
    return X509_set_pubkey(certificate, key) && SSL_CTX_use_certificate(context, certificate) &&
           SSL_CTX_use_PrivateKey(context, key) && hp_seal() == HP_ERROR_KEY && !state.sealed &&
           strstr(state.hello.failure, "token");
}

TEST(a_key_that_cannot_be_read_stops_the_seal)
{
    assert_in_fork(public_keys_are_sealed);
    assert_in_fork(hidden_key_is_refused);
}

static bool retired_key_is_gone(void)
{
    unsigned char *keys = memcpy(malloc(64), wanted, 64);
    if (hp_secret(keys, 32) || hp_secret(keys + 32, 32) || hp_erase(keys, 64) || hp_seal() ||
        in_pages(0) || !in_manifest(0))
        return false;
    hp_retire(keys, 32);
    return !in_manifest(0) && in_manifest(32) && memcmp(keys, wanted, 64) == 0;
}

TEST(a_retired_key_leaves_the_baseline)
{
    assert_in_fork(retired_key_is_gone);
}

#define BODY "MC4CAQAwBQYDK2VwBCIEIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"

static bool body_survives(const char *before, const char *after)
{
    char text[512];
    size_t size = (size_t)snprintf(text, sizeof text, "%s" BODY "%s", before, after);
    assert_true(pem_erase_keys(text, size));
    return memmem(text, size, "MC4C", 4);
}

TEST(private_keys_in_text_are_erased_and_other_text_is_not)
{
    assert_false(body_survives("-----BEGIN PRIVATE KEY-----\n", "\n-----END PRIVATE KEY-----"));
    assert_false(body_survives("data:-----BEGIN EC PRIVATE KEY-----\\r\\n", ""));
    assert_false(body_survives("-----BEGIN ENCRYPTED PRIVATE KEY-----\r\n\t  ", ""));
    assert_false(body_survives(
        "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n",
        ""));
    assert_true(body_survives("-----BEGIN CERTIFICATE-----\n", ""));
    assert_true(body_survives("-----END PRIVATE KEY-----\n", ""));
    assert_true(body_survives("^-----BEGIN RSA PRIVATE KEY-----$ ", ""));

    char pieced[] = "-----BEGIN PRIVATE KEY-----\nMC4C$rest";
    assert_false(pem_erase_keys(pieced, sizeof pieced));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_of_any_size_is_removed_and_searched_for),
        cmocka_unit_test(a_key_that_cannot_be_read_stops_the_seal),
        cmocka_unit_test(a_retired_key_leaves_the_baseline),
        cmocka_unit_test(private_keys_in_text_are_erased_and_other_text_is_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
