package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
)

// A layout is everything that one application is configured by.
//
// Each two documents share one key, to which each gives its own name as the value.
// The resolved values therefore show which documents apply, and their whole order.
type layout struct {
	*rand.Rand
	documents []*document
	flags     []string
	environ   []string

	bootstrap      bool
	consulFormat   string
	askedProfiles  string // spring.cloud.config.profile
	remoteProfiles bool   // a config server may activate profiles
}

// The stores that hold documents.
const (
	local    = "local"
	tree     = "tree"     // a local folder with a file for each key
	imported = "imported" // a variable that holds a whole document
	server0  = "server0"
	server1  = "server1"
	consul   = "consul"
)

// Where these stand in a flag or a value, the test puts the addresses.
const (
	server0URL    = "<server0>"
	server1URL    = "<server1>"
	consulAddress = "<consul>"
)

type document struct {
	store, path string
	name        string
	keys        map[string]string
}

func pick[T any](l *layout, choices ...T) T { return choices[l.IntN(len(choices))] }

func (l *layout) chance(percent int) bool { return l.IntN(100) < percent }

// some returns from one to most of the choices, joined by commas.
func (l *layout) some(most int, choices ...string) string {
	choices = slices.Clone(choices)
	l.Shuffle(len(choices), func(i, j int) { choices[i], choices[j] = choices[j], choices[i] })
	return strings.Join(choices[:1+l.IntN(min(most, len(choices)))], ",")
}

func (l *layout) profiles() string { return l.some(2, "p", "q", "r") }

func (l *layout) has(store, path string) bool {
	return slices.ContainsFunc(l.documents, func(d *document) bool { return d.store == store && d.path == path })
}

func (l *layout) add(store, path string) *document {
	d := &document{store, path, fmt.Sprintf("%s:%s#%d", store, path, len(l.documents)), map[string]string{}}
	l.documents = append(l.documents, d)
	return d
}

// addFile adds the documents of a file, unless it exists.
func (l *layout) addFile(store, stem, suffix, extension string) {
	file := stem + suffix + extension
	if l.has(store, file) {
		return
	}
	for n := range pick(l, 1, 1, 2, 3) {
		d := l.add(store, file)
		conditional := n > 0 && l.chance(75)
		if conditional {
			d.keys["spring.config.activate.on-profile"] = pick(l, "p", "q", "r", "!p", "p & q", "q | r", "p,r", "default")
		} else if n > 0 && store == local && !l.bootstrap && l.chance(40) {
			d.keys["spring.config.activate.on-cloud-platform"] = "kubernetes"
			conditional = true
		}
		plain := suffix == "" && !conditional // Spring refuses the keys of profiles elsewhere
		set := func(key, value string) { d.keys[key] = value }
		switch {
		case !plain || l.bootstrap:
		case store == local || l.remoteProfiles && l.askedProfiles != "":
			l.addProfileKeys(15, set)
		case l.remoteProfiles:
			set("spring.profiles.group."+pick(l, "p", "q", "default"), l.profiles())
		}
		if store == local && !l.bootstrap && l.chance(50) {
			l.addImports(path.Dir(file), plain && path.Base(stem) == "application" && stem != "more/application", set)
		}
	}
}

func (l *layout) addProfileKeys(percent int, set func(key, value string)) {
	for _, key := range []string{"active", "include", "default", "group.p", "group.q", "group.default"} {
		if l.chance(percent) {
			set("spring.profiles."+key, l.profiles())
		}
	}
}

// addImports sets spring.config.import for a document in dir. always says that the
// document needs no profile.
func (l *layout) addImports(dir string, always bool, set func(key, value string)) {
	up := cmp.Or(map[string]string{".": "./", "config": "../", "more": "../"}[dir], "file:") // Spring cannot go up from config/*/
	choices := []string{
		"optional:" + up + "one.yml", "optional:file:two.properties", "optional:file:./more/", "optional:file:one.yml;optional:file:two.properties",
		"optional:file:${chosen:one}.yml", "optional:file:config/*/", "optional:configtree:tree/", "env:DOCUMENT[.yaml]",
		"configserver:" + server0URL, "configserver:" + server0URL, "optional:configserver:" + server1URL,
	}
	if always || !l.remoteProfiles {
		choices = append(choices, "consul:"+consulAddress, "optional:consul:"+consulAddress+"/other/one;other/two")
	}
	imports := l.some(3, choices...)
	set("spring.config.import", imports)
	if strings.Contains(imports, "consul:") {
		set("spring.cloud.consul.config.format", l.consulFormat)
		set("spring.cloud.consul.config.profile-separator", ",")
	}
}

// addFamily may add a file, and files for its profiles.
func (l *layout) addFamily(store, stem string, percent int, extensions ...string) {
	for _, suffix := range []string{"", "", "-p", "-q", "-r", "-default"} {
		if l.chance(percent) || suffix == "" && l.chance(percent) {
			l.addFile(store, stem, suffix, pick(l, extensions...))
		}
	}
}

func newLayout(seed uint64) *layout {
	l := &layout{Rand: rand.New(rand.NewPCG(seed, 0)), flags: []string{"--spring.application.name=shop"}}
	l.bootstrap, l.remoteProfiles = seed%8 == 7, seed%4 == 1
	l.consulFormat = pick(l, "KEY_VALUE", "YAML", "PROPERTIES", "FILES")
	if l.chance(20) {
		l.askedProfiles = l.profiles()
	}
	l.add(imported, "DOCUMENT")
	formats := []string{".yml", ".yml", ".yaml", ".properties"}
	l.addFamily(local, "application", 50, formats...)
	for _, stem := range []string{"config/application", "config/x/application", "config/y/application", "more/application", "custom"} {
		l.addFamily(local, stem, 12, formats...)
	}
	l.addFamily(local, "one", 35, ".yml")
	l.addFamily(local, "two", 25, ".properties")
	l.add(tree, "tree")
	l.addRemotes()

	if l.chance(60) {
		l.setOutside("spring.profiles.active", l.profiles())
	}
	if l.chance(30) {
		l.environ = append(l.environ, "KUBERNETES_SERVICE_HOST=127.0.0.1", "KUBERNETES_SERVICE_PORT=1")
	}
	if l.bootstrap {
		l.addBootstrap()
		return l
	}
	l.addProfileKeys(8, l.setOutside)
	if l.askedProfiles != "" {
		l.setOutside("spring.cloud.config.profile", l.askedProfiles)
	}
	l.add("flags", "")
	l.add("environment", "")
	if l.chance(25) {
		l.addImports(".", true, l.setOutside)
	}
	locations := []string{"optional:file:./", "optional:file:more/", "optional:file:one.yml", "optional:file:./;optional:file:config/", "optional:file:config/*/"}
	for _, setting := range [][2]string{
		{"spring.config.location", l.some(3, locations...)},
		{"spring.config.additional-location", l.some(2, locations...)},
		{"spring.config.name", l.some(2, "application", "custom")},
		{"chosen", "custom"},
	} {
		if l.chance(15) {
			l.setOutside(setting[0], setting[1])
		}
	}
	return l
}

func (l *layout) addRemotes() {
	for i, store := range []string{server0, server1} {
		percent := 35 - 20*i
		l.addFamily(store, "application", percent, ".yml")
		l.addFamily(store, "shop", percent, ".yml", ".properties")
		if l.chance(40) {
			l.add(store, "overrides")
		}
	}
	if l.chance(40) {
		keys := l.add(server0, "shop.yaml").keys
		for _, key := range []string{"override-none", "allow-override", "override-system-properties"} {
			if l.chance(70) {
				keys["spring.cloud.config."+key] = pick(l, "true", "true", "false")
			}
		}
	}
	for _, context := range []string{
		"config/application", "config/application,p", "config/application,q", "config/application,default",
		"config/shop", "config/shop,p", "config/shop,r", "other/one", "other/two",
	} {
		if l.consulFormat == "FILES" {
			context += pick(l, ".yml", ".yaml", ".properties")
			if l.bootstrap { // where Spring ignores the separator's key
				context = strings.ReplaceAll(context, ",", "-")
			}
		}
		// In bootstrap mode, only virga reads the default profile's contexts.
		if l.chance(60) && (!l.bootstrap || !strings.Contains(context, "default")) {
			l.add(consul, context)
		}
	}
}

// addBootstrap names the config server, and perhaps Consul, without an import. No flag
// or variable has a pair's key, since virga ranks those above the server.
func (l *layout) addBootstrap() {
	keys := l.add(local, "bootstrap.yml").keys
	keys["spring.cloud.config.uri"] = server0URL
	keys["spring.cloud.consul.enabled"] = "false"
	if l.chance(50) {
		l.add(local, "bootstrap-p.yml")
	}
	if l.chance(30) {
		keys["spring.cloud.config.enabled"], keys["spring.cloud.consul.enabled"] = "false", "true"
		keys["spring.cloud.consul.config.format"], keys["spring.cloud.consul.config.profile-separator"] = l.consulFormat, ","
	}
}

// setOutside sets a key by a flag or by a variable.
func (l *layout) setOutside(key, value string) {
	if l.chance(50) {
		l.environ = slices.DeleteFunc(l.environ, func(v string) bool { return strings.HasPrefix(v, variable(key)+"=") })
		l.environ = append(l.environ, variable(key)+"="+value)
	} else if !slices.ContainsFunc(l.flags, func(flag string) bool { return strings.HasPrefix(flag, "--"+key+"=") }) {
		l.flags = append(l.flags, "--"+key+"="+value)
	}
}

func variable(key string) string {
	return strings.ToUpper(strings.NewReplacer(".", "_", "-", "").Replace(key))
}

// importedVariable returns the variable that holds the first document of every layout.
// It is the same for all, since Spring reads it from the real environment.
func importedVariable() string {
	var l layout
	for range 200 {
		l.add(imported, "DOCUMENT")
	}
	text, _ := json.Marshal(l.values(l.documents[0]))
	return "DOCUMENT=" + string(text)
}

// values returns all the keys of a document.
func (l *layout) values(d *document) map[string]string {
	values, own := maps.Clone(d.keys), slices.Index(l.documents, d)
	for other := range l.documents {
		values[fmt.Sprintf("pair.k%dx%d", min(own, other), max(own, other))] = d.name
	}
	return values
}

func (l *layout) String() string {
	var text strings.Builder
	fmt.Fprintln(&text, l.flags, l.environ)
	for _, d := range l.documents {
		fmt.Fprintln(&text, d.name, d.keys)
	}
	return text.String()
}
