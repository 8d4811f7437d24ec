package main

import (
	"os"
	"strings"
	"testing"
)

func TestTheVersionIsThePackages(t *testing.T) {
	changelog, err := os.ReadFile("../../../debian/changelog")
	if !strings.HasPrefix(string(changelog), "kipper ("+version+")") {
		t.Errorf("debian/changelog does not start with %s: %v", version, err)
	}
}
