/* What libhp knows about OpenSSL's keys, contexts and random generators. */
#pragma once

#include "hp.h"

#include <stdbool.h>

/* Starts following every key and TLS context that OpenSSL makes, whoever asks for it. */
bool tls_watch(void);
void tls_stop_watching(void);

/* Builds lazily made state now, so that it is in the baseline and no session comes to own it. */
void tls_warm_up(void);

/* In the sealing fork: adds each private key and ticket key to the secrets, then destroys it. */
enum hp_status tls_destroy_keys(void);

/* After early data it is. The client's later keys do not exist yet, so nobody could follow it. */
bool tls_is_in_handshake(void *connection);

/* Cuts a connection's links to private keys. It has no more use for them. */
void tls_detach_keys(void *connection);

/* Makes the random generators' future independent of any copy of their state. */
void tls_reseed(void);
