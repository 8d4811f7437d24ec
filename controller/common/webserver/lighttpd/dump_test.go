package lighttpd

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"kipper/controller/common/serverconf"
)

func statementsOf(body string) (lines []string, err error) {
	config := &serverconf.Config{Files: []string{"lighttpd.conf"}}
	err = addStatements(config, serverconf.Dump{Output: "config {\n" + body + "\n}"})
	for _, each := range config.Statements {
		lines = append(lines, strings.Join(each.Words, "|"))
	}
	return lines, err
}

func TestConditionsAreReadAsEitherReleasePrintsThem(t *testing.T) {
	const dump = `IF$HTTP["host"] == "shop" {
		# block 1
		IF$REQUEST_HEADER["X-Any"] =~ "a"b{ #" {
			server.tag = "one"
		} # end of $REQUEST_HEADER["X-Any"] =~ "a"b{ #"
	} # end of $HTTP["host"] == "shop"
	else IF$SERVER["socket"] == ":443" {
		ssl.engine = "enable"
	} # end of $SERVER["socket"] == ":443"
	else {
		server.tag = "two"
	} # end of else`
	want := []string{
		`$HTTP["host"]|==|shop`, `$REQUEST_HEADER["X-Any"]|=~|a"b{ #`, "server.tag|one",
		`$SERVER["socket"]|==|:443`, "ssl.engine|enable", "else", "server.tag|two",
	}
	for _, word := range []string{"", "if "} {
		if got, err := statementsOf(strings.ReplaceAll(dump, "IF", word)); err != nil || !slices.Equal(got, want) {
			t.Errorf("with %q: %q, %v", word, got, err)
		}
	}
}

func TestAConditionOfAnUnknownFormIsRefused(t *testing.T) {
	for _, condition := range []string{`when $HTTP["host"] == "a"`, `$HTTP["host"] not == "a"`} {
		if got, err := statementsOf(condition + " {\n}"); !errors.Is(err, errUnknownBlock) {
			t.Errorf("%s: %q, %v", condition, got, err)
		}
	}
}
