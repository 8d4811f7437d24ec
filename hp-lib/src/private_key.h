/* The private values of an OpenSSL key of any type and size. */
#pragma once

#include "hp.h"

#include <openssl/evp.h>

enum key_kind { KEY_PUBLIC, KEY_PRIVATE, KEY_UNREADABLE };

/* Parameters alone, and an object with nothing in it, count as public. */
enum key_kind key_kind(const EVP_PKEY *key);

/* Adds all that is private to the secrets. */
enum hp_status key_declare(const EVP_PKEY *key);
