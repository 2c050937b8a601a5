package resilience

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/virga/virga/internal/spring/names"
)

// Default is the name, in each map of a [Config], of the settings that apply
// to everything.
const Default = "default"

// Config is the external configuration of a [Set]. The zero Config is valid.
//
// Names match ignoring case, '-', '_', '.' and '#', and a Java parameter list
// is ignored, so "UserApi#get(String)" configures the command "UserApi#Get".
type Config struct {
	// Commands is keyed by a command's name, a group's name or [Default].
	Commands map[string]Settings
	// Pools is keyed by a pool's name or [Default].
	Pools map[string]PoolSettings
	// Collapsers is keyed by a collapser's name or [Default].
	Collapsers map[string]CollapserSettings
	// Stream configures [Set.StreamHandler].
	Stream StreamSettings
}

// Validate reports every value that is out of range.
func (c Config) Validate() error {
	return errors.Join(
		validateAll("command", c.Commands),
		validateAll("pool", c.Pools),
		validateAll("collapser", c.Collapsers),
		within("Stream.Interval", c.Stream.Interval, MaxDuration),
		within("Stream.MaxConnections", c.Stream.MaxConnections, MaxCount),
	)
}

// For returns the settings that a [Set] with this configuration would give the
// command, with every default filled in but the breaker's Kind.
func (c Config) For(spec Spec) Settings {
	spec.Group = cmp.Or(spec.Group, spec.Name)
	return resolve(newLayers(c.Commands), spec)
}

func resolve(config layers[Settings], spec Spec) Settings {
	builtin := builtinSettings()
	builtin.Pool = spec.Group
	return config.named(spec.Name).
		over(config.named(spec.Group)).
		over(spec.Settings).
		over(config[Default]).
		over(spec.Defaults).
		over(builtin)
}

type layer[S any] interface {
	over(lower S) S
	Validate() error
}

func validateAll[S layer[S]](kind string, byName map[string]S) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if err := byName[name].Validate(); err != nil {
			errs = append(errs, fmt.Errorf("resilience: %s %s: %w", kind, name, err))
		}
	}
	return errors.Join(errs...)
}

// layers holds one map of a Config under folded names.
type layers[S layer[S]] map[string]S

func newLayers[S layer[S]](byName map[string]S) layers[S] {
	l := make(layers[S], len(byName))
	// Sorting settles which of two spellings of one name wins.
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		key := names.FoldCommand(name)
		l[key] = l[key].over(byName[name])
	}
	return l
}

func (l layers[S]) named(name string) S { return l[names.FoldCommand(name)] }
