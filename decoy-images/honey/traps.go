package honey

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Facts are what traps' answers may say, so that they agree with a decoy's files.
type Facts struct {
	App, DatabaseHost, User string
	// Domain is one that cannot exist outside.
	Domain, AccessKeyID string
	Committed           time.Time
}

// Facts are the same for as long as the seed is.
func (s Seed) Facts() Facts {
	told, chance := Host{Seed: s}.story(), s.stream("facts")
	return Facts{
		App: told.app, DatabaseHost: told.databaseHost, User: told.users[0].Name,
		Domain:      fmt.Sprintf("%s.%s.internal", told.app, chance.pick("corp prod infra core main")),
		AccessKeyID: "AKIA" + chance.text(upper+"234567", 16),
		Committed:   time.Date(2025, 1, 6+7*chance.IntN(50), 9, 0, chance.IntN(8*3600), 0, time.UTC),
	}
}

// Choose returns count of the names. Adding a name changes at most one of those chosen.
func (s Seed) Choose(names []string, count int) []string {
	rank := func(name string) uint64 { return s.stream("choose " + name).Uint64() }
	ranked := slices.SortedFunc(slices.Values(names), func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })
	return ranked[:min(count, len(ranked))]
}

// PHPFront is the script in a decoy that runs a trap's PHP, which it gets in the variable PHPVariable.
const PHPFront, PHPVariable = PagesDir + "/object-cache.php", "PHP_BOOT"

// The function is for traps that imitate a CGI program.
const phpFront = `<?php
function run_as_cgi(array $command, string $input = '') {
	$process = proc_open($command, [['pipe', 'r'], ['pipe', 'w']], $pipes);
	fwrite($pipes[0], $input);
	fclose($pipes[0]);
	header('Content-Type: text/plain');
	echo preg_replace('/\A(?:[\w-]+:.*\n)*\r?\n/', '', stream_get_contents($pipes[1]));
}
$boot = getenv('` + PHPVariable + `');
putenv('` + PHPVariable + `');
unset($_SERVER['` + PHPVariable + `'], $_ENV['` + PHPVariable + `']);
$_SERVER['SCRIPT_FILENAME'] = $_SERVER['DOCUMENT_ROOT'] . $_SERVER['SCRIPT_NAME'];
@chdir($_SERVER['DOCUMENT_ROOT']);
eval($boot);
`
