#include "honeytoken.h"

#include "hash.h"

#include <stdbool.h>
#include <string.h>

#define CHECK_LENGTH 6
#define MAX_LOGIN_BYTES 512

static const char digits[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
#define BASE (sizeof digits - 1)

/* Unlike isalnum, it does not depend on the server's locale. */
static bool is_digit(char letter)
{
    return (letter >= '0' && letter <= '9') || (letter >= 'a' && letter <= 'z') ||
           (letter >= 'A' && letter <= 'Z');
}

static bool has_check_digits(const char *token, uint64_t salt)
{
    const size_t body_length = HONEYTOKEN_LENGTH - CHECK_LENGTH;
    uint64_t hash = hash_add(hash_add(HASH_START, &salt, sizeof salt), token, body_length);
    for (size_t i = body_length; i < HONEYTOKEN_LENGTH; i++, hash /= BASE)
        if (token[i] != digits[hash % BASE])
            return false;
    return true;
}

/* A token ends a word. Padding, or the digits of an escape such as %3D, may come before it. */
void honeytoken_find(char found[HONEYTOKEN_LENGTH + 1], uint64_t salt, const char *text,
                     size_t length)
{
    for (size_t end = 0, word = 0; end <= length && !found[0]; end++) {
        if (end < length && is_digit(text[end])) {
            word++;
            continue;
        }
        if (word >= HONEYTOKEN_LENGTH && has_check_digits(text + end - HONEYTOKEN_LENGTH, salt))
            memcpy(found, text + end - HONEYTOKEN_LENGTH, HONEYTOKEN_LENGTH);
        word = 0;
    }
}

/* Stops at the first byte that is not base64. */
static size_t decode_base64(char decoded[MAX_LOGIN_BYTES], const char *text, size_t length)
{
    static const char alphabet[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t size = 0;
    uint32_t bits = 0, bit_count = 0;
    for (size_t i = 0; i < length && size < MAX_LOGIN_BYTES; i++) {
        const char *place = memchr(alphabet, text[i], sizeof alphabet - 1);
        if (!place)
            break;
        bits = bits << 6 | (uint32_t)(place - alphabet);
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            decoded[size++] = (char)(bits >> bit_count);
        }
    }
    return size;
}

void honeytoken_find_in_credential(char found[HONEYTOKEN_LENGTH + 1], uint64_t salt,
                                   const char *value, size_t length)
{
    static const char scheme[] = "Basic ";
    const size_t skipped = strlen(scheme);
    honeytoken_find(found, salt, value, length);
    if (length <= skipped || strncasecmp(value, scheme, skipped) != 0)
        return;
    char login[MAX_LOGIN_BYTES];
    honeytoken_find(found, salt, login, decode_base64(login, value + skipped, length - skipped));
    explicit_bzero(login, sizeof login);
}
