package resilience

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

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
	// Instances is keyed by a command's or a group's name, and outranks the entry of that
	// name in Commands. It is for Resilience4j's instances, so the name of a method may
	// also be followed by its parameter types, as in OpenFeign's "UserApigetString".
	Instances map[string]Settings
	// DefaultInstance outranks the [Default] entry of Commands.
	DefaultInstance Settings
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
		validateAll("instance", c.Instances),
		validateAll("instance", map[string]Settings{Default: c.DefaultInstance}),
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
	s, _ := newCommandConfig(c).resolve(spec, nil)
	return s
}

// commandConfig is the part of a Config that commands take their settings from.
type commandConfig struct {
	commands        layers[Settings]
	instances       layers[Settings]
	spellings       []spelling // of the instances' names, sorted
	defaultInstance Settings
}

type spelling struct{ folded, written string }

func (s spelling) compare(other spelling) int {
	return cmp.Or(cmp.Compare(s.folded, other.folded), cmp.Compare(s.written, other.written))
}

func newCommandConfig(c Config) commandConfig {
	var spellings []spelling
	for name := range c.Instances {
		spellings = append(spellings, spelling{names.FoldCommand(name), name})
	}
	slices.SortFunc(spellings, spelling.compare)
	return commandConfig{newLayers(c.Commands), newLayers(c.Instances), spellings, c.DefaultInstance.over(Settings{})}
}

// own returns the settings of the instances that name a command, and the first of their names.
func (c commandConfig) own(command string, methods map[string]bool) (s Settings, name string) {
	folded := names.FoldCommand(command)
	first, _ := slices.BinarySearchFunc(c.spellings, spelling{folded: folded}, spelling.compare)
	for _, candidate := range c.spellings[first:] {
		if !strings.HasPrefix(candidate.folded, folded) {
			break
		}
		if names.MatchesCommand(candidate.written, command, methods) {
			s, name = s.over(c.instances[candidate.folded]), cmp.Or(name, candidate.written)
		}
	}
	return s, name
}

// resolve returns a command's settings, and its name as in CommandStats.Instance.
// methods holds the folded names of the known methods.
func (c commandConfig) resolve(spec Spec, methods map[string]bool) (Settings, string) {
	own, instance := c.own(spec.Name, methods)
	var fallback Settings
	if !spec.NoDefaultInstance {
		fallback = c.defaultInstance
	}
	group := c.instances.named(spec.Group)
	if group != (Settings{}) || fallback != (Settings{}) {
		instance = cmp.Or(instance, spec.Name)
	}
	chosen := own.over(c.commands.named(spec.Name)).
		over(group).over(c.commands.named(spec.Group)).
		over(spec.Settings).
		over(fallback).over(c.commands[Default])

	builtin := builtinSettings()
	builtin.Pool = spec.Group
	s := chosen.over(spec.Defaults).over(builtin)
	if spec.Forwards {
		s.Retry, s.RateLimit = nil, nil
	}
	if r := s.Retry; r != nil && chosen.Timeout == 0 {
		s.Timeout = min(cmp.Or(spec.AttemptTimeout, s.Timeout)*time.Duration(r.Attempts)+r.MaxWait(), MaxDuration)
	}
	return s, instance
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
