package configcenter

import (
	"slices"
	"strings"
)

const (
	includeKey     = "spring.profiles.include"
	defaultProfile = "default"
	// maxProfiles ends a chain of files that each include one more profile.
	maxProfiles = 100
)

func orDefault(profiles []string) []string {
	if len(profiles) == 0 {
		return []string{defaultProfile}
	}
	return profiles
}

// chooseProfiles returns the included profiles and then the active ones, or else
// the default ones. Each is followed by the members of its group.
func (t *tree) chooseProfiles() ([]string, error) {
	deciding := slices.DeleteFunc(t.ranked(), func(c *contributor) bool { return c.forProfile || c.selector.Conditional() })
	for i, c := range deciding {
		if c.groupsOnly {
			deciding[i] = &contributor{Layer: c.under("spring.profiles.group.")}
		}
	}
	included, err := t.includes(t.withBase(deciding))
	k := keyReader{s: t.preview(deciding, "spring.profiles"), err: err}
	var profiles []string
	var add func([]Property)
	add = func(names []Property) {
		for _, p := range names {
			switch name := strings.TrimSpace(p.Value); {
			case name == "" || slices.Contains(profiles, name):
			case strings.ContainsAny(name, `/\!`):
				k.fail(p.Errorf("%q is not a profile's name", name))
			case len(profiles) >= maxProfiles:
				k.fail(p.Errorf("more than %d profiles are active", maxProfiles))
			default:
				profiles = append(profiles, name)
				add(k.list("spring.profiles.group." + name))
			}
		}
	}
	add(slices.Concat(included, t.included, t.platformProfile(deciding), k.list("spring.profiles.active")))
	if len(profiles) == 0 {
		add(k.list("spring.profiles.default"))
	}
	if group := k.list("spring.profiles.group." + defaultProfile); len(profiles) == 0 && len(group) > 0 {
		add([]Property{{Value: defaultProfile}})
	}
	return profiles, k.err
}

// platformProfile returns the profile that Spring Cloud Kubernetes activates in a pod, if
// the configuration uses that library's keys or its import.
func (t *tree) platformProfile(deciding []*contributor) []Property {
	if t.base.env.platform() == "" {
		return nil
	}
	const enabled = "spring.cloud.kubernetes.enabled"
	if p, _ := t.preview(deciding, enabled).Lookup(enabled); strings.EqualFold(p.Value, "false") {
		return nil
	}
	imports := func(p Property) bool { return strings.Contains(p.Value, "kubernetes:") }
	for _, c := range t.withBase(deciding) {
		if len(c.under("spring.cloud.kubernetes.").Properties) > 0 || slices.ContainsFunc(c.under("spring.config.import").Properties, imports) {
			return []Property{{Value: "kubernetes"}}
		}
	}
	return nil
}

// withBase puts the defaults below some contributors, and the environment and the
// flags above them.
func (t *tree) withBase(contributors []*contributor) []*contributor {
	variables := &contributor{}
	for _, v := range t.base.env.all {
		variables.Properties = append(variables.Properties, v.Property)
	}
	all := slices.Concat([]*contributor{{Layer: t.base.defaults}}, contributors, []*contributor{variables})
	for _, flags := range t.base.flags {
		all = append(all, &contributor{Layer: flags})
	}
	return all
}

// includes returns the profiles that any of the contributors includes, those of the
// highest first.
func (t *tree) includes(contributors []*contributor) (all []Property, _ error) {
	for _, c := range slices.Backward(contributors) {
		names, err := t.ownList(c, includeKey)
		if err != nil {
			return nil, err
		}
		all = append(all, names...)
	}
	return all, nil
}

// includeMore reports whether a local document that needs a profile includes one
// that is not active yet. Spring Boot allowed that until 2.4, and now refuses it.
func (t *tree) includeMore() (bool, error) {
	names, err := t.includes(slices.DeleteFunc(t.ranked(), func(c *contributor) bool {
		return c.origin != nil || !c.forProfile && !c.selector.Conditional()
	}))
	names = slices.DeleteFunc(names, func(p Property) bool {
		name := strings.TrimSpace(p.Value)
		return name == "" || slices.Contains(t.profiles, name)
	})
	t.included = slices.Concat(t.included, names)
	return len(names) > 0, err
}
