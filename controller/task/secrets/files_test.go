package secrets

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"kipper/controller/common/config"
	"kipper/controller/task/production"
	"kipper/decoy-images/honey"
)

func write(t *testing.T, dir, name, text string) string {
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func newFinder(listed config.Secrets) *Finder {
	return NewFinder(&production.Server{}, listed, honey.Seed{})
}

func likely(finder *Finder, environment ...string) (values []string) {
	for _, credential := range finder.Credentials(environment...) {
		if credential.Likely {
			values = append(values, credential.Real)
		}
	}
	return slices.Sorted(slices.Values(values))
}

func listedFile(t *testing.T, text string) (*Finder, error) {
	finder := newFinder(config.Secrets{Files: []string{write(t, t.TempDir(), "listed", text)}})
	return finder, finder.learnFiles()
}

func utf16(text string, bom unicode.BOMPolicy) string {
	encoded, _ := unicode.UTF16(unicode.LittleEndian, bom).NewEncoder().String(text)
	return encoded
}

func TestASecretsFileGivesEveryValueThatItCouldMean(t *testing.T) {
	for text, meant := range map[string][]string{
		"A=value # comment":                  {"value", "value # comment"},
		"A=val#ue1":                          {"val#ue1"},
		"db.password=value":                  {"value"},
		"db.password = va\\\n    lue\\u0021": {"value!"},
		"A: value":                           {"value"},
		`"value"`:                            {"value"},
		"'value' ; comment":                  {"value"},
		"A=b=cdef":                           {"b=cdef", "A=b=cdef"},
		"YWJjZA==":                           {"YWJjZA=="},
		"user:value":                         {"value", "user:value"},
		"#hash-first":                        {"#hash-first"},
		"  correct horse battery  ":          {"correct horse battery"},
		"\ufeffexport A=\"va\\\"lue\"\r\nB=other":  {`va"lue`, "other"},
		"A=first\rB=second":                        {"first", "second"},
		"A='pa$$word' # comment\nB=pa$word":        {"pa$$word", "pa$word"},
		"A=cafe\u0301":                             {"caf\u00e9"},
		"A=“value”":                                {"value"},
		"A=caf\xe9-latin":                          {"caf\xe9-latin"},
		"A=\"two\nlines\"":                         {"two\nlines"},
		"[client]\npassword = value ; why":         {"value"},
		"URL=mysql://web:value@db/shop":            {"value"},
		"db:\n  password: >-\n    value\n":         {"value"},
		"- value\n- 'it''s'":                       {"value", "it's"},
		`{"db": {"pass": "va\u006cue"}, "b": 123}`: {"value"},
		utf16("A=value\r\n", unicode.UseBOM):       {"value"},
		"<?php\n// it's here\ndefine( 'DB_PASSWORD', 'va\\'lue' ); /* 'x' */\n$key = \"ot\\x68er\";": {"va'lue", "other"},
		"<?php return ['db' => ['password' => 'first' . 'second']];":                                 {"firstsecond"},
		"<?php $a = <<<END\nit's value\nEND;\n$b = 'after';":                                         {"it's value", "after"},
	} {
		finder, err := listedFile(t, text)
		for _, value := range meant {
			if _, isKnown := finder.index[value]; err != nil || !isKnown {
				t.Errorf("%q lacks %q: got %v, %v", text, value, finder.index, err)
			}
		}
	}
}

func TestOnlyTheSecretsOfAFileOfSettingsAreKeptOutOfContent(t *testing.T) {
	for text, want := range map[string]string{
		"# The database\n[client]\nAPP_ENV=production\nDB_HOST=localhost\nEMPTY=\nDB_PASSWORD=staging\nA=value":      "staging value",
		"database:\n  host: localhost\n  password: value":                                                            "value",
		"// Ours\n{\"api\": \"other=x\"}\nk3y=x":                                                                     "k3y=x other=x",
		"user:value\nYWJjZA==":                                                                                       "YWJjZA== user:value value",
		"<?php define('DB_NAME', 'wordpress'); define('DB_PASSWORD', 'value'); require ABSPATH . 'wp-settings.php';": "value",
	} {
		finder, _ := listedFile(t, text)
		got := slices.DeleteFunc(likely(finder), func(value string) bool { return strings.ContainsAny(value, " \n") })
		if _, isReplaced := finder.index["localhost"]; isReplaced || !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%q: got %q", text, got)
		}
	}
}

func TestASecretsFileThatCannotBeReadNamesItsLine(t *testing.T) {
	for text, cause := range map[string]string{
		utf16("A=value", unicode.IgnoreBOM):       "listed:1: this line has a NUL byte",
		"\n<?xml version='1.0'?><a>value</a>":     "listed:2: XML is not read",
		"A=value\nB=" + strings.Repeat("x", 5000): "listed:2: this value is over 4,096 bytes",
	} {
		if _, err := listedFile(t, text); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "value\n") {
			t.Errorf("wanted %q, got %v", cause, err)
		}
	}
}

func TestAnApplicationsSecretsAreLearnedAndItsOtherSettingsAreNot(t *testing.T) {
	dir := t.TempDir()
	root := filepath.Join(dir, "public")
	if err := os.Mkdir(root, 0o700); err != nil {
		t.Fatal(err)
	}
	write(t, root, "wp-config.php", `<?php define('DB_NAME', 'the-blog'); define('DB_PASSWORD', 's3cret-db');
		define('AUTH_KEY', 'put your unique phrase here'); define('NONCE_SALT', 's3cret; salt');
		define('API_KEY', getenv('API_KEY_NAME')); $table_prefix = 'wp_blog';`)
	write(t, dir, ".env", "APP_URL=https://shop.example\nREDIS_PASSWORD=null\nVITE_MAP_KEY=for-browsers\nMAIL=smtp://web:s3cret-mail@mail\n")
	finder := newFinder(config.Secrets{})
	finder.roots = []string{root}
	if err := finder.learnFiles(); err != nil {
		t.Fatal(err)
	}
	if got := likely(finder); !slices.Equal(got, []string{"s3cret-db", "s3cret-mail", "s3cret; salt"}) {
		t.Errorf("got %q", got)
	}
}

func TestListedValuesPatternsAndTheEnvironment(t *testing.T) {
	finder := newFinder(config.Secrets{Values: []string{"listed"}})
	finder.patterns, finder.passed = []*regexp.Regexp{regexp.MustCompile(`LIC-(\d+)`)}, []string{"PASSED"}
	if err := finder.learnFiles(); err != nil {
		t.Fatal(err)
	}
	got := likely(finder, "HOME=/root", "USER=someone", "REDIS_URL=redis://:in-environment@cache", "A=LIC-1234", "PASSED=handed-on")
	if _, isReplaced := finder.index["handed-on"]; !isReplaced || !slices.Equal(got, []string{"1234", "in-environment", "listed"}) {
		t.Errorf("got %q", got)
	}
}

func TestManyHeredocsAreReadInOnePass(t *testing.T) {
	const count = 20_000
	readings := readPHP("<?php\n" + strings.Repeat("$a = <<<END\nit's\nEND;\n", count) + "$b = 'last';")
	if len(readings) != count+3 || readings[count-1] != (reading{"a", "it's", 3*count - 1}) || readings[count] != (reading{"b", "last", 3*count + 2}) {
		t.Errorf("got %d readings, ending in %v", len(readings), readings[max(0, len(readings)-4):])
	}
}
