#pragma once

/* Runs PHP for each request that comes on standard input, until that ends. */
void run_php_on_request(void);
