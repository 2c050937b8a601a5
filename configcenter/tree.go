package configcenter

import (
	"fmt"
	"slices"
	"strings"

	"github.com/virga/virga/internal/spring/props"
)

// maxPreviewed bounds tree.previewed.
const maxPreviewed = 10 * props.MaxKeys

// A phase says what is known while imports are followed.
type phase int

const (
	nothingKnown phase = iota
	platformKnown
	profilesKnown
)

// A contributor is a node of a tree: a document, a layer of a remote source, or
// a location that the search starts from.
type contributor struct {
	Layer
	selector props.Document // says when the contributor applies
	dir      string         // where relative imports start
	origin   *slot          // of a remote layer; nil for a local one
	loadedIn phase

	// forProfile marks a profile's own file or remote layer, and lifted one that has
	// been moved up the tree.
	forProfile, lifted bool
	// groupsOnly marks a layer that may define profile groups, but not choose profiles.
	groupsOnly bool

	imports []target
	bound   bool // imports has been read
	// early and late are what the imports gave before and after the profiles were
	// known, lowest first. Both rank above the contributor, and late above early.
	early, late []*contributor
	followed    bool // early is complete
}

// A tree ranks documents by the rules of Spring Boot. It follows the imports in
// phases, and chooses the profiles before the last.
type tree struct {
	*disk
	base inputs // defaults, environment and flags
	// remote returns what an import with a scheme gives in the current phase.
	remote func(*tree, Import) ([]*contributor, error)
	// included holds the profiles that are included by documents that need a profile.
	included []Property

	roots         []*contributor
	phase         phase
	profiles      []string
	names         []string        // spring.config.name
	loaded        map[string]bool // each file or answer counts once
	ignoreMissing bool            // spring.config.on-not-found
	// previewed is the work of all previews, in keys.
	previewed int
}

// grow builds the tree. files replaces the usual search, if it is not empty.
func (t *tree) grow(files []string) (err error) {
	for again := true; again && err == nil; {
		t.phase, t.profiles, t.loaded, t.roots = nothingKnown, nil, map[string]bool{}, nil
		if t.roots, err = t.startingPoints(files); err != nil {
			return err
		}
		for _, t.phase = range []phase{nothingKnown, platformKnown, profilesKnown} {
			if t.phase == profilesKnown {
				if t.profiles, err = t.chooseProfiles(); err != nil {
					return err
				}
			}
			if err := t.visit(t.roots); err != nil {
				return err
			}
		}
		again, err = t.includeMore()
	}
	return err
}

// visit follows the imports of some contributors, highest first. What is imported
// in two places therefore ranks at the one that is reached first.
func (t *tree) visit(contributors []*contributor) error {
	for _, c := range slices.Backward(contributors) {
		if err := t.visit(c.early); err != nil {
			return err
		}
		if !t.active(c) || c.followed && t.phase < profilesKnown {
			continue
		}
		children, err := t.follow(c)
		if err != nil {
			return err
		}
		if t.phase < profilesKnown {
			c.early, c.followed = children, true
		} else {
			c.late = slices.Concat(children, c.lift())
		}
		if err := t.visit(children); err != nil {
			return err
		}
	}
	return nil
}

// lift takes from c's early children what they imported for a profile. This is how
// a remote shop-prod.yml that application.yml imports comes to outrank
// application-prod.yml.
func (c *contributor) lift() (lifted []*contributor) {
	take := func(grandchild *contributor) bool {
		if !grandchild.forProfile || grandchild.lifted {
			return false
		}
		grandchild.lifted, lifted = true, append(lifted, grandchild)
		return true
	}
	for _, child := range c.early {
		child.late = slices.DeleteFunc(child.late, take)
		child.early = slices.DeleteFunc(child.early, take)
	}
	return lifted
}

func (t *tree) active(c *contributor) bool {
	if c.selector.Conditional() && (t.phase < profilesKnown || !c.selector.Active(t.profiles)) {
		return false
	}
	return c.selector.Platform == "" || t.phase > nothingKnown && c.selector.OnPlatform(t.base.env.platform())
}

func (e environment) platform() string {
	if e.named("KUBERNETES_SERVICE_HOST") != nil {
		return "kubernetes"
	}
	return ""
}

// ranked returns the active contributors, lowest first.
func (t *tree) ranked() (all []*contributor) {
	var walk func([]*contributor)
	walk = func(contributors []*contributor) {
		for _, c := range contributors {
			if t.active(c) {
				all = append(all, c)
				walk(c.early)
				walk(c.late)
			}
		}
	}
	walk(t.roots)
	return all
}

// once reports whether the tree has yet to load the named resource, and notes that
// it now does.
func (t *tree) once(resource string) bool {
	seen := t.loaded[resource]
	t.loaded[resource] = true
	return !seen
}

// preview returns a snapshot of some contributors that is valid for the keys under
// prefix. Unless those have placeholders, it avoids the cost of all other keys.
func (t *tree) preview(contributors []*contributor, prefix string) *Snapshot {
	in := t.base
	whole := slices.ContainsFunc(in.env.all, func(v *variable) bool {
		return strings.HasPrefix(v.words, "spring.") && strings.Contains(v.Value, "${")
	}) || slices.ContainsFunc(append([]Layer{in.defaults}, in.flags...), func(l Layer) bool { return l.under(prefix).hasPlaceholders() })
	for _, c := range contributors {
		kept := c.under(prefix)
		in.layers, whole = append(in.layers, kept), whole || kept.hasPlaceholders()
	}
	if whole {
		return t.build(in, contributors)
	}
	for _, c := range contributors {
		t.previewed += c.size() / 32 // skipping a key is that much cheaper
	}
	return in.build()
}

// build returns the snapshot of in, with the layers of some contributors.
func (t *tree) build(in inputs, contributors []*contributor) *Snapshot {
	in.layers = nil
	t.previewed += 32 // for the environment and the flags
	for _, c := range contributors {
		in.layers = append(in.layers, c.Layer)
		for p := range c.all {
			t.previewed += 1 + (len(p.Key)+len(p.Value))/128
		}
	}
	return in.build()
}

// ownList returns the list that c itself has under key, whatever higher sources
// have there. Placeholders see what was loaded no later than c.
func (t *tree) ownList(c *contributor, key string) ([]Property, error) {
	own := c.under(key)
	if own.size() == 0 {
		return nil, nil
	}
	if t.previewed > maxPreviewed {
		return nil, fmt.Errorf("%s: following imports and profiles reads more than %w of %d keys", c.Name, props.ErrLimit, maxPreviewed)
	}
	var visible []*contributor
	if own.hasPlaceholders() {
		visible = slices.DeleteFunc(t.ranked(), func(other *contributor) bool { return other.loadedIn == profilesKnown && c.loadedIn < profilesKnown })
	}
	in := t.base
	in.flags = append(slices.Clip(in.flags), own)
	k := keyReader{s: t.build(in, visible)}
	items := k.list(key)
	return items, k.err
}

// under returns the properties whose keys start with prefix, a canonical key under
// "spring".
func (l Layer) under(prefix string) Layer {
	kept := Layer{Name: l.Name}
	for p := range l.all {
		if len(p.Key) > len("spring") && p.Key[len("spring")] == '.' && strings.HasPrefix(props.Canonical(p.Key), prefix) {
			kept.Properties = append(kept.Properties, p)
		}
	}
	return kept
}

func (l Layer) hasPlaceholders() bool {
	return slices.ContainsFunc(l.Properties, func(p Property) bool { return strings.Contains(p.Value, "${") })
}
