package secrets

// This file lists what is known to be no secret. Whatever it leaves out is replaced.

import (
	"net/netip"
	"os"
	"regexp"
	"strings"
	"unicode"
)

func wordSet(text string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(text) {
		set[word] = true
	}
	return set
}

// keywords are no secret even under a name such as DB_PASSWORD.
var keywords = wordSet(`none null true false on off yes no enable enabled disable disabled always early
	basic bearer digest token negotiate required optional default`)

// vocabulary is the words of HTTP, and of the settings that most sites have.
var vocabulary = wordSet(`http https tls ssl upgrade close keep alive websocket get head post put patch delete options
	gzip deflate br identity text html plain css javascript json xml application image font video audio charset utf
	cache store public private max age must revalidate immutable epoch expired bypass hit miss
	same origin sameorigin deny allow nosniff self noindex nofollow inline attachment
	production prod staging development dev test local localhost live debug info warning error unknown
	php index nginx apache lighttpd www static mobile desktop webp avif png jpeg svg`)

// publicHeaders go to every visitor, random-looking or not.
var publicHeaders = wordSet(`access_control_allow_credentials access_control_allow_headers access_control_allow_methods
	access_control_allow_origin access_control_expose_headers access_control_max_age alt_svc cache_control
	content_disposition content_language content_security_policy content_security_policy_report_only content_type
	cross_origin_embedder_policy cross_origin_opener_policy cross_origin_resource_policy expires feature_policy
	permissions_policy pragma referrer_policy server strict_transport_security vary x_content_type_options
	x_download_options x_frame_options x_permitted_cross_domain_policies x_powered_by x_robots_tag
	x_ua_compatible x_xss_protection`)

// plainNames are headers and CGI variables that describe a request, and that a decoy needs as they are.
var plainNames = wordSet(`host connection upgrade accept accept_encoding x_forwarded_host x_forwarded_port x_forwarded_proto
	x_forwarded_prefix x_forwarded_ssl script_filename script_name document_root document_uri path_info path_translated
	request_uri request_method request_scheme gateway_interface server_software server_name server_port server_protocol
	redirect_status https path lang tz`)

// plainSubjects are the parts of a request that a configuration tests for routing, and not to let somebody in.
var plainSubjects = wordSet(`uri request_uri document_uri request_filename script_filename the_request request url args
	query_string querystring host server_name server_port port scheme https request_scheme request_method method
	request_protocol server_protocol remote_addr remote_host remoteip remote_ip binary_remote_addr server_addr socket
	status user_agent useragent referer origin accept accept_encoding accept_language language upgrade connection
	content_type sent_http_content_type x_forwarded_proto x_forwarded_for geoip_country_code geoip2_data_country_code`)

var nameDressing = regexp.MustCompile(`^[($%{]*(?:(?:http|request_header|server)\["|http[_:]|env:)?|["\]}:]*$`)

// plainName makes one form of $http_user_agent, %{HTTP:User-Agent}, $HTTP["user-agent"] and the like.
func plainName(name string) string {
	return strings.ReplaceAll(nameDressing.ReplaceAllString(strings.ToLower(name), ""), "-", "_")
}

func isNoLetterOrDigit(letter rune) bool {
	return !unicode.IsLetter(letter) && !unicode.IsDigit(letter)
}

func isKeyword(value string) bool {
	return keywords[strings.ToLower(strings.TrimFunc(value, isNoLetterOrDigit))] || strings.TrimFunc(value, isNoLetterOrDigit) == ""
}

var (
	// Sizes, times and ports. Longer numbers could be codes.
	smallNumber = regexp.MustCompile(`^(?:\d{1,3}|\d{1,3}0{1,6}|1024|2048|4096|8080|8443)(?:[kmgsdhy]|ms)?$`)
	siteURL     = regexp.MustCompile(`^(?:https?://)?([\w.-]+)(?::\d+)?/?$`)
)

// isOrdinary reports whether a value is made of the vocabulary, or is an address.
func isOrdinary(value string) bool {
	address, _, _ := strings.Cut(strings.TrimPrefix(value, "http://"), "/")
	_, notAddress := netip.ParseAddr(address)
	_, notEndpoint := netip.ParseAddrPort(address)
	if (notAddress == nil || notEndpoint == nil) && len(value) <= len("http://")+len(address)+len("/128") {
		return true
	}
	for word := range strings.FieldsFuncSeq(strings.ToLower(value), isNoLetterOrDigit) {
		if !vocabulary[word] && !keywords[word] && !smallNumber.MatchString(word) {
			return false
		}
	}
	return true
}

// surroundings is what a decoy shows of the host in any case.
type surroundings struct {
	siteNames map[string]bool
	// folders are where relative paths start.
	folders []string
}

func (s surroundings) isSiteName(value string) bool {
	match := siteURL.FindStringSubmatch(value)
	return match != nil && s.siteNames[strings.ToLower(match[1])]
}

// isFile reports whether a value names a file or folder that is there.
func (s surroundings) isFile(value string) bool {
	folders := s.folders
	if value = strings.TrimPrefix(value, "unix:"); strings.HasPrefix(value, "/") {
		folders = []string{""}
	} else if !strings.ContainsAny(value, "/.") {
		return false
	}
	for _, folder := range folders {
		if _, err := os.Lstat(folder + "/" + value); err == nil {
			return true
		}
	}
	return false
}
