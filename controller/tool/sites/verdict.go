package sites

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/config"
	"kipper/controller/common/problem"
	"kipper/controller/common/status"
	"kipper/controller/common/trap"
	"kipper/controller/task/snapshot"
	"kipper/controller/tool/adminclient"
	"kipper/controller/tool/catalogue"
)

const reload = ", and run `systemctl reload kipper`"

// Verdict says whether an attack on one site would reach a decoy now. It is worked out, and no probe is sent.
type Verdict struct {
	Server string `json:"server"`
	// Site is a URL. It is empty where the server's sites cannot be known.
	Site    string `json:"site"`
	Reaches bool   `json:"reaches_decoy"`
	// Why is what would get there, or else what stands in the way.
	Why  string `json:"why"`
	Cure string `json:"cure,omitempty"`
	// ByChoice means that a setting of Kipper's is in the way, and Passing that it will mend by itself.
	ByChoice bool `json:"by_choice,omitempty"`
	Passing  bool `json:"passing,omitempty"`
}

// judge has all that the sites of one server share.
type judge struct {
	*Server
	settings  *config.Config
	state     status.Status
	catalogue catalogue.Catalogue
}

// Ask returns the running controller's state, with a warning if the file is ahead of it, and a verdict for each site.
func Ask(file *config.Config) (status.Status, []Verdict, error) {
	state, err := adminclient.Client(file.AdminSocket()).Status()
	if err != nil {
		return state, nil, err
	}
	settings, isEdited, err := file.InEffect()
	if err == nil && isEdited {
		err = errors.New("it has changed since the controller read it\nhint: run `systemctl reload kipper`; the log says if that fails")
	}
	if err != nil {
		behind := problem.Of("the configuration", err, "restart the controller")
		behind.Warning, behind.Since = true, time.Now().UTC()
		state.Problems = append(state.Problems, behind)
	}
	return state, judgeAll(cmp.Or(settings, file), state), nil
}

func judgeAll(settings *config.Config, state status.Status) (verdicts []Verdict) {
	all, _ := catalogue.Read(settings)
	for _, configured := range settings.Servers {
		server, err := Examine(configured)
		if err == nil && len(server.Fronts(0)) == 0 {
			err = errors.New("its configuration has no site at a TCP address\nhint: `kipper init --dry-run` says what was not understood")
		}
		if err != nil {
			found := problem.Of("", err, "mend the server's configuration")
			verdicts = append(verdicts, Verdict{Server: configured.Name, Why: strings.ReplaceAll(found.Cause, "\n", "; "), Cure: found.Cure})
			continue
		}
		j := judge{server, settings, state, all}
		obstacle := j.ofServer()
		for _, front := range server.Fronts(0) {
			verdict := obstacle
			if verdict.Why == "" {
				verdict = j.ofSite(front)
			}
			verdict.Server, verdict.Site = configured.Name, front.String()
			verdicts = append(verdicts, verdict)
		}
	}
	return verdicts
}

func (j judge) problemOf(subject, causeStart string) (found problem.Problem) {
	for _, each := range j.state.Problems {
		if each.Subject == subject && strings.HasPrefix(each.Cause, causeStart) {
			return each
		}
	}
	return found
}

func (j judge) pool() calls.Pool {
	if at := slices.IndexFunc(j.state.Pools, func(each calls.Pool) bool { return each.Server == j.Name }); at >= 0 {
		return j.state.Pools[at]
	}
	return calls.Pool{}
}

// ofServer returns what keeps every site from decoys, if anything does.
func (j judge) ofServer() Verdict {
	pool := j.pool()
	switch {
	case !j.IsHoneyPatched && !j.HasModule:
		return Verdict{
			Why:  "the running " + j.Name + " has neither honey-patches nor Kipper's module",
			Cure: "install one of them as the admins' page says, or restart the server if you have",
		}
	case j.state.Mode != config.Decoy:
		return Verdict{Why: "the mode is observe, so attempts are only recorded", Cure: `set mode = "decoy"` + reload, ByChoice: true}
	case j.state.Disarmed != "":
		return Verdict{Why: "hand-offs are disarmed", Cure: "run `kipper audit`, then `kipper rearm`"}
	case pool.Warm == 0 && pool.Error != "":
		cause, _, _ := strings.Cut(pool.Error, "\n")
		return Verdict{Why: "no decoy can start: " + cause, Cure: cmp.Or(j.problemOf(j.Name+" hand-offs", "").Cure, "`kipper doctor` checks the host")}
	}
	return Verdict{}
}

// count returns how many traps are on for a site, and how many honey-patches it has the settings for.
func (j judge) count(front snapshot.Front, isBehindProxy bool) (traps, patches int) {
	for _, entry := range j.catalogue.Entries {
		if !entry.IsFor(j.Name) || j.catalogue.WhyOff(entry, j.Name, front.Host) != "" {
			continue
		}
		if entry.IsTrap() {
			if slices.ContainsFunc(entry.Matches, func(match trap.Match) bool {
				return match.Kinds() > 0 && (match.Application == "" || slices.Contains(entry.Applications, match.Application))
			}) {
				traps++
			}
		} else if _, found := j.Setting(entry.Patch, front.Site); found && (!isBehindProxy || entry.IsLentBehindProxy()) {
			patches++
		}
	}
	return traps, patches
}

func (j judge) ofSite(front snapshot.Front) Verdict {
	if !front.HasSocket {
		return Verdict{Why: fmt.Sprintf("the running %s does not listen at %s", j.Name, front.AddrPort), Cure: "reload or restart it"}
	}
	lends, isBehindProxy := j.settings.Admission.Lend, j.IsBehindProxy(front.Site)
	if !lends && (isBehindProxy || !j.IsHoneyPatched) {
		return Verdict{Why: "its requests can only be lent, and admission.lend is off", Cure: "set lend = true under [admission]" + reload, ByChoice: true}
	}
	traps, patches := j.count(front, isBehindProxy)
	var ways []string
	if lends && traps > 0 {
		ways = append(ways, fmt.Sprintf("%d traps", traps))
	}
	hindered := j.problemOf(j.Name+" hand-offs", "")
	switch isLent := isBehindProxy || j.problemOf(j.Name, "its requests are lent").Cause != ""; {
	case !j.IsHoneyPatched || patches == 0:
	case hindered.Cause != "" && ways == nil:
		return Verdict{Why: hindered.Cause, Cure: hindered.Cure}
	case hindered.Cause != "":
		ways[0] += "; its honey-patches are hindered: " + hindered.Cause
	case isLent:
		ways = append(ways, fmt.Sprintf("up to %d honey-patches, whose requests are lent", patches))
	default:
		ways = append(ways, fmt.Sprintf("up to %d honey-patches", patches))
	}
	if ways == nil {
		return Verdict{Why: "no trap is on for it, and it has no honey-patch's settings", Cure: "`kipper patches show ID` says why one is off", ByChoice: true}
	}
	// This comes last, so that it hides no obstacle that will stay.
	if j.pool().Warm == 0 {
		return Verdict{Why: "no decoy is warm just now", Cure: "wait some seconds, or raise decoys.warm and decoys.max", Passing: true}
	}
	return Verdict{Reaches: true, Why: "through " + strings.Join(ways, " and ")}
}

// Group is the sites that have one verdict.
type Group struct {
	Verdict
	Sites []string
}

// Grouped keeps a host with thousands of sites to a few lines.
func Grouped(verdicts []Verdict) (groups []*Group) {
	byVerdict := map[Verdict]*Group{}
	for _, verdict := range verdicts {
		site := cmp.Or(verdict.Site, "all sites")
		if verdict.Site = ""; byVerdict[verdict] == nil {
			byVerdict[verdict] = &Group{Verdict: verdict}
			groups = append(groups, byVerdict[verdict])
		}
		byVerdict[verdict].Sites = append(byVerdict[verdict].Sites, site)
	}
	return groups
}

// Subject names the first sites, and counts the others.
func (g *Group) Subject() string {
	const maxNamed = 5
	names := strings.Join(g.Sites[:min(len(g.Sites), maxNamed)], ", ")
	if len(g.Sites) > maxNamed {
		names += fmt.Sprintf(" and %d more", len(g.Sites)-maxNamed)
	}
	return names + " on " + g.Server
}
