package configcenter

import (
	"slices"
	"strings"
)

// maxProfiles ends a chain of files that each include one more profile.
const maxProfiles = 100

func orDefault(profiles []string) []string {
	if len(profiles) == 0 {
		return []string{"default"}
	}
	return profiles
}

func chosenProfiles(s *Snapshot) ([]Property, error) {
	k := keyReader{s: s}
	chosen := k.list("spring.profiles.active")
	if len(chosen) == 0 {
		chosen = k.list("spring.profiles.default")
	}
	return chosen, k.err
}

// expandProfiles returns the included profiles and then the chosen ones, each
// followed by the members of its group. Those found earlier stay active.
func expandProfiles(s *Snapshot, chosen []Property, earlier []string) ([]string, error) {
	k := keyReader{s: s}
	var profiles []string
	var add func([]Property)
	add = func(names []Property) {
		for _, p := range names {
			switch name := strings.TrimSpace(p.Value); {
			case name == "" || slices.Contains(profiles, name):
			case strings.ContainsAny(name, `/\!`):
				k.fail(p.Errorf("%q is not a profile's name", name))
			case len(profiles)+len(earlier) >= 2*maxProfiles || len(profiles) >= maxProfiles:
				k.fail(p.Errorf("more than %d profiles are active", maxProfiles))
			default:
				profiles = append(profiles, name)
				add(k.list("spring.profiles.group." + name))
			}
		}
	}
	add(k.list("spring.profiles.include"))
	add(chosen)
	kept := slices.DeleteFunc(slices.Clone(earlier), func(name string) bool { return slices.Contains(profiles, name) })
	return append(kept, profiles...), k.err
}
