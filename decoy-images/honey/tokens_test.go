package honey

import (
	"net/netip"
	"testing"
)

func TestATokenNamesWhoTookIt(t *testing.T) {
	key, otherKey, seen := Seed{1}.TokenKey(), Seed{2}.TokenKey(), map[string]bool{}
	for address, wanted := range map[string]string{"198.18.0.1": "198.18.0.1", "198.18.0.2": "198.18.0.2", "2001:db8:1:2::9": "2001:db8:1:2::/64"} {
		for name, length := range map[string]int{"DB_PASSWORD": 0, "APP_KEY": 43} {
			token := key.Mint(netip.MustParseAddr(address), name, length)
			if taker, isOurs := key.Taker(token); !isOurs || taker != wanted || len(token) != max(length, TokenLength) || seen[token] {
				t.Errorf("%s of %s: %s is taken for %s's", name, address, token, taker)
			}
			if _, isOurs := otherKey.Taker(token); isOurs {
				t.Errorf("another installation reads %s", token)
			}
			seen[token] = true
		}
	}
	for _, text := range []string{"", "password", "ZZZZZZZZZZZZZZZZZZZZZZZZZZZZ", "----------------------------"} {
		if _, isOurs := key.Taker(text); isOurs {
			t.Errorf("%q is taken for a token", text)
		}
	}
}
