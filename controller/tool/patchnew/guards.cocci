// Prints, by line, each test that logs and rejects, and each function's request variable.

@logs exists@
// A list, because regular expressions differ between Debian 12's build and 13's.
identifier log = {ap_log_error, ap_log_rerror, ap_log_cerror, ngx_log_error, log_error, log_perror};
identifier label;
expression condition, result;
position test, logged, rejected;
@@

if@test (condition) {
    ...
    log(...);@logged
    ...
(
    return result;@rejected
|
    return;@rejected
|
    goto label;@rejected
)
}

@script:python@
test << logs.test;
logged << logs.logged;
rejected << logs.rejected;
@@

for log in logged:
    for end in rejected:
        print("guard", test[0].current_element, test[0].line, int(log.line) + 1, end.line)

// lighttpd logs and rejects in one call.
@refuses@
identifier refuse =~ "_invalid$";
expression condition;
position test, start, rejected;
@@

(
if@test (condition) return@start refuse(...);@rejected
|
if@test (condition) { return@start refuse(...);@rejected }
)

@script:python@
test << refuses.test;
start << refuses.start;
rejected << refuses.rejected;
@@

print("guard", test[0].current_element, test[0].line, start[0].line, rejected[0].line)

@variable@
typedef request_rec, request_st, ngx_http_request_t;
{request_rec *, request_st *, request_st * const, ngx_http_request_t *} r;
identifier member;
position used;
@@

r->member@used

@script:python@
r << variable.r;
used << variable.used;
@@

print("request", used[0].current_element, r.replace(" ", ""))
