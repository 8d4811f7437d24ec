/* The secrets that open one TLS connection's records, so that its conversation can be recorded. */
#pragma once

#include "wire.pb-c.h"

#include <openssl/ssl.h>
#include <stdbool.h>

struct traffic_secrets {
    Hp__TrafficSecrets message;
    unsigned char master[SSL_MAX_MASTER_KEY_LENGTH];
    unsigned char client_random[SSL3_RANDOM_SIZE], server_random[SSL3_RANDOM_SIZE];
};

/* Before any connection is made. */
bool traffic_init(void);

/* OpenSSL shows TLS 1.3's secrets only as it makes them, so each connection keeps its own. */
void traffic_follow(SSL_CTX *context);

/* Fills in `secrets->message`, which is valid while `secrets` and the connection are. */
void traffic_describe(const SSL *connection, struct traffic_secrets *secrets);
