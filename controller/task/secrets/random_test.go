package secrets

import (
	"encoding/base32"
	"encoding/base64"
	"encoding/hex"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestGeneratedWordsLookRandom(t *testing.T) {
	const samples = 2000
	source := rand.NewChaCha8([32]byte{})
	for name, encode := range map[string]func([]byte) string{
		"hex": hex.EncodeToString, "base64": base64.StdEncoding.EncodeToString,
		"base64url": base64.RawURLEncoding.EncodeToString, "base32": base32.StdEncoding.EncodeToString,
	} {
		missed := 0
		for range samples {
			secret := make([]byte, 16)
			_, _ = source.Read(secret)
			word := encode(secret)
			if found := RandomWords("https://api.example/hooks/" + word + "?page=1"); len(found) != 1 {
				missed++
			} else if len(found[0]) < stretchBytes-2 || strings.Contains(found[0], "example") {
				t.Fatalf("of %s, it took %s", word, found[0])
			}
		}
		if missed > samples/200 {
			t.Errorf("%s: it missed %d of %d", name, missed, samples)
		}
	}
}

func TestOrdinaryWordsDoNot(t *testing.T) {
	for word := range strings.FieldsSeq(`SymLinksIfOwnerMatch ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-RSA-CHACHA20-POLY1305
		/var/www/html/wp-content/uploads/2026/01 /icons/odf6odt-20x22.png application/vnd.openxmlformats-officedocument
		/run/php/php8.2-fpm.sock Strict-Transport-Security ngx_http_geoip2_module /usr/lib/x86_64-linux-gnu/libssl
		/blog/2019/11/how-we-moved-to-debian-10-in-3-days $http_x_forwarded_for /old/section-96/article-199999`) {
		if found := RandomWords(word); found != nil {
			t.Errorf("in %s it took %q", word, found)
		}
	}
}
