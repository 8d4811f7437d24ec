package honey

// A decoy keeps the answers that no file gives in a folder that looks like a page cache. It has a
// folder for each host, and in that a file for each URI, each named by its MD5. A file is an answer
// as a CGI script prints it. The stand-ins read these, and so do the false scripts below.

import (
	"bytes"
	"crypto/md5"
	"encoding/hex"
	"fmt"
	"net/http"
)

const (
	// PagesDir is that folder.
	PagesDir = "/var/cache/page-cache"
	// AnyHost has the pages for a host that has none of its own.
	AnyHost = "*"
	// MissingURI has the answer to any other URI. Where that answer quotes this, it quotes the visitor's in its place.
	MissingURI = "/page-7c1f0e5a-was-moved"
)

// PageName is the name of a host's folder, or of a URI's file.
func PageName(hostOrURI string) string {
	sum := md5.Sum([]byte(hostOrURI))
	return hex.EncodeToString(sum[:])
}

// PageHead is what a CGI script prints before an answer's body.
func PageHead(status int, header http.Header) *bytes.Buffer {
	head := bytes.NewBufferString(fmt.Sprintf("Status: %d %s\r\n", status, http.StatusText(status)))
	_ = header.Write(head)
	head.WriteString("\r\n")
	return head
}

// Kinds of false files in a document root.
const (
	PHPScript         = "php"
	CGIScript         = "cgi"
	FrontController   = "htaccess"
	WordPressSettings = "wp-config"
	Dotenv            = "dotenv"
)

const phpLoader = PagesDir + "/advanced-cache.php"

var phpPages = fmt.Sprintf(`<?php
$uri = $_SERVER['REQUEST_URI'];
$path = explode('?', $uri)[0];
$host = preg_replace('/:\d+$/', '', strtolower($_SERVER['HTTP_HOST'] ?? ''));
$dir = __DIR__ . '/' . md5(is_dir(__DIR__ . '/' . md5($host)) ? $host : '%s');
foreach ([$uri, $path, '%s'] as $key) {
	if (is_file($file = $dir . '/' . md5($key))) {
		[$head, $body] = explode("\r\n\r\n", file_get_contents($file), 2);
		$lines = explode("\r\n", $head);
		$status = (int) substr(array_shift($lines), 8);
		foreach ($lines as $line) {
			header($line, false);
		}
		http_response_code($status);
		exit(str_replace(substr('%[2]s', 1), htmlspecialchars(substr($path, 1)), $body));
	}
}
http_response_code(404);
`, AnyHost, MissingURI)

var cgiPages = fmt.Sprintf(`#!/bin/sh
name() { printf %%s "$1" | md5sum | cut -c1-32; }
cd %s || exit
cd "$(name "${HTTP_HOST%%:*}")" 2>/dev/null || cd "$(name '%s')" || exit
for key in "$REQUEST_URI" "${REQUEST_URI%%%%\?*}" %s; do
	[ -f "$(name "$key")" ] && exec cat "$(name "$key")"
done
`, PagesDir, AnyHost, MissingURI)

const frontController = `<IfModule mod_rewrite.c>
RewriteEngine On
RewriteCond %{REQUEST_FILENAME} !-f
RewriteCond %{REQUEST_FILENAME} !-d
RewriteRule . /index.php [L]
</IfModule>
`

// Fake returns the content of a false file of that kind.
func (h Host) Fake(kind string) string {
	switch kind {
	case PHPScript:
		return "<?php\nrequire '" + phpLoader + "';\n"
	case CGIScript:
		return cgiPages
	case FrontController:
		return frontController
	case WordPressSettings:
		return h.story().wordPressSettings()
	}
	return h.story().dotenv()
}

func (s story) wordPressSettings() string {
	text := "<?php\n"
	define := func(name, value string) { text += fmt.Sprintf("define( '%s', '%s' );\n", name, value) }
	define("DB_NAME", s.app)
	define("DB_USER", s.app)
	define("DB_PASSWORD", s.databasePassword)
	define("DB_HOST", s.databaseHost)
	define("DB_CHARSET", "utf8mb4")
	text += "\n"
	for _, ending := range []string{"_KEY", "_SALT"} {
		for _, use := range []string{"AUTH", "SECURE_AUTH", "LOGGED_IN", "NONCE"} {
			define(use+ending, s.Seed.stream(use+ending).text(lower+upper+digits+"!#%&()*+,-./:;<=>@[]^_{|}~", 64))
		}
	}
	return text + "\n$table_prefix = 'wp_';\ndefine( 'WP_CACHE', true );\n\n" +
		"defined( 'ABSPATH' ) || define( 'ABSPATH', __DIR__ . '/' );\nrequire_once ABSPATH . 'wp-settings.php';\n"
}
