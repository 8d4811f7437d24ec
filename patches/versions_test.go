package patches

import "testing"

func affecting(t *testing.T, text string) Patch {
	t.Helper()
	patch := Patch{ID: text}
	if err := patch.Affected.UnmarshalText([]byte(text)); err != nil {
		t.Fatal(err)
	}
	return patch
}

func TestVersionsCompareByNumber(t *testing.T) {
	versions := affecting(t, "0.5.6 to 1.12.0, 1.13.2").Affected
	for version, want := range map[Version]bool{
		{0, 5, 5}: false, {0, 5, 6}: true, {1, 9, 15}: true, {1, 12, 0}: true, {1, 12, 1}: false, {1, 13, 2}: true, {1, 13, 20}: false,
	} {
		if versions.Include(version) != want {
			t.Errorf("%s in %s: want %v", version, versions, want)
		}
	}
	for _, text := range []string{"", "2.4", "2.4.x", "2.04.1", "1.0.0 to", "1.0.0-1.2.0"} {
		if new(Versions).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestClashNamesTwoFlawsThatNoVersionHad(t *testing.T) {
	fitting := []Patch{affecting(t, "any"), affecting(t, "2.4.0 to 2.4.55"), affecting(t, "2.4.49")}
	if a, b, found := Clash(fitting); found {
		t.Errorf("2.4.49 had both %s and %s", a.ID, b.ID)
	}
	if a, b, _ := Clash(append(fitting, affecting(t, "2.4.7 to 2.4.48"))); a.ID != "2.4.49" || b.ID != "2.4.7 to 2.4.48" {
		t.Errorf("got %q and %q", a.ID, b.ID)
	}
}

func TestPaddingIsExpanded(t *testing.T) {
	if got := expand("/{%20*3}() { :;}{a*b}"); got != "/%20%20%20() { :;}{a*b}" {
		t.Errorf("got %q", got)
	}
}

func TestAFixOnAStableBranchEndsItsRange(t *testing.T) {
	patch, _ := Find("CVE-2009-3898")
	for version, want := range map[Version]bool{{0, 7, 62}: true, {0, 7, 63}: false, {0, 7, 69}: false, {0, 8, 16}: true, {0, 8, 17}: false} {
		if patch.Affected.Include(version) != want {
			t.Errorf("%s: want %v", version, want)
		}
	}
}
