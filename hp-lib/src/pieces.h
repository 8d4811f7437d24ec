/* Erases pieces of keys from a worker's changes, which the controller cleans without the keys. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Zeroes every 8 bytes that are also in one of a packed Manifest's keys, in either byte order.
 * Only for a fork, as it leaves mappings behind.
 */
bool pieces_erase(uint8_t *bytes, size_t size, const uint8_t *manifest, size_t manifest_size);
