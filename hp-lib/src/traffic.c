#include "traffic.h"

#include <string.h>

struct secret {
    size_t size;
    unsigned char bytes[EVP_MAX_MD_SIZE];
};

struct pair {
    struct secret client, server;
};

/* A connection's pair, and the key logger that the server itself gave a context. */
static int pair_index = -1, logger_index = -1;

static void free_pair(void *connection, void *pair, CRYPTO_EX_DATA *all, int index, long unused,
                      void *argument)
{
    OPENSSL_clear_free(pair, sizeof(struct pair));
}

static int share_no_pair(CRYPTO_EX_DATA *to, const CRYPTO_EX_DATA *from, void **pair, int index,
                         long unused, void *argument)
{
    *pair = NULL;
    return 1;
}

bool traffic_init(void)
{
    pair_index = SSL_get_ex_new_index(0, NULL, NULL, share_no_pair, free_pair);
    logger_index = SSL_CTX_get_ex_new_index(0, NULL, NULL, NULL, NULL);
    return pair_index >= 0 && logger_index >= 0;
}

static struct pair *pair_of(SSL *connection)
{
    struct pair *pair = SSL_get_ex_data(connection, pair_index);
    if (pair)
        return pair;
    pair = OPENSSL_zalloc(sizeof *pair);
    if (pair && SSL_set_ex_data(connection, pair_index, pair))
        return pair;
    OPENSSL_free(pair);
    return NULL;
}

/* A line is a label, the client's random and the secret. After a key update the label ends in N. */
static void on_secret(const SSL *connection, const char *line)
{
    static const char client[] = "CLIENT_TRAFFIC_SECRET_", server[] = "SERVER_TRAFFIC_SECRET_";
    SSL_CTX_keylog_cb_func servers_own =
        (SSL_CTX_keylog_cb_func)SSL_CTX_get_ex_data(SSL_get_SSL_CTX(connection), logger_index);
    if (servers_own)
        servers_own(connection, line);

    bool is_client = strncmp(line, client, sizeof client - 1) == 0;
    if (!is_client && strncmp(line, server, sizeof server - 1) != 0)
        return;
    struct pair *pair = pair_of((SSL *)connection);
    const char *space = strrchr(line, ' ');
    if (!pair || !space)
        return;
    struct secret *secret = is_client ? &pair->client : &pair->server;
    if (!OPENSSL_hexstr2buf_ex(secret->bytes, sizeof secret->bytes, &secret->size, space + 1, '\0'))
        secret->size = 0;
}

void traffic_follow(SSL_CTX *context)
{
    SSL_CTX_keylog_cb_func logger = SSL_CTX_get_keylog_callback(context);
    if (logger != on_secret &&
        (!logger || SSL_CTX_set_ex_data(context, logger_index, (void *)logger)))
        SSL_CTX_set_keylog_callback(context, on_secret);
}

void traffic_describe(const SSL *connection, struct traffic_secrets *secrets)
{
    Hp__TrafficSecrets *message = &secrets->message;
    hp__traffic_secrets__init(message);
    const SSL_CIPHER *cipher = SSL_get_current_cipher(connection);
    const SSL_SESSION *session = SSL_get_session(connection);
    if (!cipher || !session)
        return;
    message->version = (uint32_t)SSL_version(connection);
    message->suite = (char *)SSL_CIPHER_standard_name(cipher);

    struct pair *pair = SSL_get_ex_data(connection, pair_index);
    if (pair) {
        message->client = (ProtobufCBinaryData){pair->client.size, pair->client.bytes};
        message->server = (ProtobufCBinaryData){pair->server.size, pair->server.bytes};
    } else if (message->version == TLS1_2_VERSION) {
        message->master = (ProtobufCBinaryData){
            SSL_SESSION_get_master_key(session, secrets->master, sizeof secrets->master),
            secrets->master};
        message->client_random = (ProtobufCBinaryData){
            SSL_get_client_random(connection, secrets->client_random, SSL3_RANDOM_SIZE),
            secrets->client_random};
        message->server_random = (ProtobufCBinaryData){
            SSL_get_server_random(connection, secrets->server_random, SSL3_RANDOM_SIZE),
            secrets->server_random};
    }
}
