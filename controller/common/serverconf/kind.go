package serverconf

import (
	"regexp"
	"slices"
	"time"
)

// Kind is all that is known of one web server. Package webserver has one for each.
type Kind struct {
	Name string
	// Versions matches its releases, such as ExampleVersion. BannerSetting says how to make it name version %s.
	Versions                      *regexp.Regexp
	ExampleVersion, BannerSetting string
	// ConfigFlag names the main file on its command line.
	ConfigFlag string
	// OverwritesArguments means that a master writes its title over its command line and its environment.
	OverwritesArguments bool
	// RemembersSizes is how long it may still serve a changed file at the size that it remembers.
	RemembersSizes time.Duration

	// DumpCommand returns the command line that makes a dump. It runs where the server lives, as does AddStatements.
	DumpCommand   func(Source, Launch) ([]string, error)
	AddStatements func(*Config, Dump) error
	AddSites      func(*Layout)
	// Reread reads the same files again, where the server lives. It returns nil if that takes a new dump.
	Reread func(*Kind, *Includes) *Config
	// Chatter has patterns for the starts of its messages that are no complaint.
	Chatter []string
	// DumpHidesFiles means that all statements seem to be the main file's.
	DumpHidesFiles bool
	// KeysBesideConfig means that the paths of keys and lists start from the main file's folder.
	KeysBesideConfig bool
	// SameRootIsSameSite means that sites count as one if they have one document root.
	SameRootIsSameSite bool

	Modules  Modules
	Literals Literals
	Setup    Setup
	Audit    Audit
	Demo     Demo
	Tree     Tree
}

// Modules are those that the leak tests cover. Another could share memory between clients in a way that the adapter does not know.
type Modules struct {
	// Always are loaded by every demo site, and Sometimes by a variant or by the server itself. Both lack their "mod_".
	Always, Sometimes []string
	// OnRealSites are Debian's own builds, which the tests load into the sites of tests/sites.
	OnRealSites []string
	// Own is Kipper's module for the stock server, if there is one. In a honey-patched server it does nothing.
	Own string
}

// Literals says where a configuration holds values that could be secret.
type Literals struct {
	// InStatement shows the judge a directive's values, and reports whether it knows the directive.
	InStatement func(Judge, *Statement) bool
	// InTable returns what does so for each entry of a table.
	InTable func(judge Judge, table *Statement) func(entry *Statement)
	// Variable matches what the server fills in for each request. It may be nil.
	Variable *regexp.Regexp
	// WithPatterns matches the directives, in lower case, that can hold a regular expression.
	WithPatterns *regexp.Regexp
	// Routing are the directives whose words a decoy needs as they are, even if a variable has the same text.
	Routing []string
	// KeepsEscapes means that the server holds each line as it was written.
	KeepsEscapes bool
}

// Judge decides which values must not reach a decoy. Package secrets has it, and describes its methods.
type Judge interface {
	AnyWord(word string)
	Named(name, value string)
	Literal(name string, isSensitive bool, value string)
	ResponseHeader(name, value string)
	Comparison(subject, value string, isPattern bool)
	Subject(written string) (name string, isPlain bool)
	IsSensitive(name string) bool
}

// ProxyProtocol is what Setup.ClientFrom returns for the PROXY protocol.
const ProxyProtocol = "proxy_protocol"

// Setup is where Debian puts the server, and what `kipper init` looks for in its configuration.
type Setup struct {
	Executable, ConfigFile, PIDFile, User string
	Writable                              []string

	PIDDirective, UserDirective string
	// These directives name private keys, trusted proxies, files of such proxies, and more folders to write in.
	Keys, Trusted, TrustedLists, Scratch []string
	// ClientFrom names the header that gives the client's address, or ProxyProtocol, or nothing.
	ClientFrom func(Statements) string
	// KernelTLS says how to switch kernel TLS off, if it may be on.
	KernelTLS func(Statements) string
}

// KernelTLSBy is for a server that has it off unless this directive asks OpenSSL for it.
func KernelTLSBy(directive string) func(Statements) string {
	return func(all Statements) string {
		if slices.Contains(all.Words(directive), "KTLS") {
			return "remove `" + directive + " Options KTLS`"
		}
		return ""
	}
}

// Audit is how a copy of the server is made to hand off, whatever its configuration.
type Audit struct {
	// Addition goes at the end of the configuration. Trigger is a request, in which PATH stands for a path of a site's.
	Addition, Trigger string
	// Paths are the directives that name such paths.
	Paths []string
}

// Demo is how the demo runs the server.
type Demo struct {
	// Program lies in the build's folder, and Headline is the flaw that the story is about.
	Program, Headline string
	// Arguments keep it in the foreground. CONFIG and MODULES stand for the demo's paths.
	Arguments, Variants []string
}

// Tree is what `kipper patches new` knows of the server's source.
type Tree struct {
	// Landmark is a file that no other server has. HandlesRequests matches those that work on a request in a worker.
	Landmark        string
	HandlesRequests *regexp.Regexp
	// HasHeader means that the adapter includes libhp's header in every file.
	HasHeader bool
}
