/*
 * Finds the honeytokens that traps hand out. The last letters of one are check digits, so a worker
 * can pick it out of a request and pass on no other credential. Only the controller can read it.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define HONEYTOKEN_LENGTH 28

/* Copies the first one in the text to `found`, unless that has one already. */
void honeytoken_find(char found[HONEYTOKEN_LENGTH + 1], uint64_t salt, const char *text,
                     size_t length);

/* The same for a header's value, which may be a Basic login. */
void honeytoken_find_in_credential(char found[HONEYTOKEN_LENGTH + 1], uint64_t salt,
                                   const char *value, size_t length);
