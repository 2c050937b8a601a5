package server

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/virga/virga/internal/spring/props"
)

const maxImportDepth = 16

// An origin is a file, and how it was reached.
type origin struct {
	loc        location
	file       string
	forProfile bool // a profile's suffix was added to its name
	depth      int  // 1 for a file in a search path
}

func (o origin) name() string { return o.loc.base + "/" + o.file }

// A node is an active document, in the tree by which Spring Boot ranks files. The
// root stands for the search paths.
type node struct {
	origin
	document
	conditional bool // it has a profile selector
	// early and late are the documents that it imports before and after the
	// profiles are known, lowest first. Both rank above it, and late above early.
	early, late []*node
}

// ranked appends the documents below n to all, lowest first.
func (n *node) ranked(all []document) []document {
	for _, child := range slices.Concat(n.early, n.late) {
		all = child.ranked(append(all, child.document))
	}
	return all
}

// A collector builds the tree for one list of profiles. It visits the highest
// nodes first, and a file ranks where it is first reached.
type collector struct {
	*search
	layout   *layout
	budget   props.Budget
	profiles []string
	loaded   map[string]bool
}

// documents returns what applies, lowest first.
func (c *collector) documents() ([]document, error) {
	root := new(node)
	if err := c.growEarly(root); err != nil {
		return nil, err
	}
	if err := c.growLate(root); err != nil {
		return nil, err
	}
	return root.ranked(nil), nil
}

// growEarly follows the imports that depend on no profile.
func (c *collector) growEarly(n *node) (err error) {
	if n.conditional {
		return nil
	}
	if n.early, err = c.load(n, nil); err != nil {
		return err
	}
	return visit(n.early, c.growEarly)
}

// growLate follows the other imports. What n's early children import for a
// profile moves up one level, to rank above what n does.
func (c *collector) growLate(n *node) (err error) {
	if err := visit(n.early, c.growLate); err != nil {
		return err
	}
	if n.late, err = c.load(n, c.profiles); err != nil {
		return err
	}
	if err := visit(n.late, c.growLate); err != nil {
		return err
	}
	for _, child := range n.early {
		var kept []*node
		for _, grandchild := range child.late {
			if grandchild.forProfile {
				grandchild.forProfile = false
				n.late = append(n.late, grandchild)
			} else {
				kept = append(kept, grandchild)
			}
		}
		child.late = kept
	}
	return nil
}

func visit(nodes []*node, grow func(*node) error) error {
	for _, n := range slices.Backward(nodes) {
		if err := grow(n); err != nil {
			return err
		}
	}
	return nil
}

// load returns the documents that n imports and that are not yet in the tree,
// lowest first.
func (c *collector) load(n *node, profiles []string) (nodes []*node, err error) {
	if n.depth == 0 {
		return c.loadFolders(c.layout.locations, profiles, 1)
	}
	for _, p := range slices.Backward(n.imports) {
		for _, target := range slices.Backward(props.SplitList(p.Value)) {
			found, err := c.loadImport(n, target, profiles)
			if err != nil {
				return nil, fmt.Errorf("%s:%d: import %.200s: %w", n.name(), p.Line, target, err)
			}
			nodes = append(found, nodes...)
		}
	}
	return nodes, nil
}

// loadImport follows an import within the repository or folder. Any other kind,
// such as consul: or vault:, is for the client. As in Spring, a file that is
// missing is no error.
func (c *collector) loadImport(n *node, target string, profiles []string) (nodes []*node, err error) {
	dir := path.Dir(n.file)
	target, optional := strings.CutPrefix(target, "optional:")
	target = strings.TrimPrefix(target, "file:")
	if rest, ok := strings.CutPrefix(target, "classpath:"); ok {
		dir, target = ".", strings.TrimPrefix(rest, "/")
	}
	// A colon after a file's name has begun is that of a placeholder's default.
	if scheme, _, found := strings.Cut(target, ":"); found && strings.Index(scheme, "${") < 1 {
		return nil, nil
	}
	if _, onDisk := n.loc.tree.(folder); onDisk {
		c.server.folderImports.Store(true)
	}
	file := path.Join(dir, target)
	switch {
	case path.IsAbs(target) || !fs.ValidPath(file) || strings.Contains(target, "${"):
	case strings.HasSuffix(target, "/"):
		return c.loadFolders([]location{{n.loc.tree, n.loc.base, file}}, profiles, n.depth+1)
	default:
		for _, suffix := range slices.Backward(suffixes(profiles)) {
			found, err := c.loadFile(origin{n.loc, withSuffix(file, suffix), suffix != "", n.depth + 1})
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
			nodes = append(found, nodes...)
		}
	}
	if !optional && profiles != nil && !c.loaded[n.loc.base+"/"+file] {
		c.server.log.Warn("an imported file is not in the repository or folder", "file", n.name(), "import", target)
	}
	return nodes, nil
}

func (c *collector) loadFolders(folders []location, profiles []string, depth int) (nodes []*node, err error) {
	names := append([]string{"application"}, c.query.apps...)
	for _, suffix := range slices.Backward(suffixes(profiles)) {
		for _, loc := range slices.Backward(folders) {
			for i, name := range slices.Backward(names) {
				if slices.Index(names, name) < i {
					continue // "application" keeps its place
				}
				for _, ext := range props.Extensions() {
					stem := path.Join(loc.dir, name+suffix)
					found, err := c.loadFile(origin{loc, stem + ext, suffix != "", depth})
					if errors.Is(err, fs.ErrNotExist) {
						found, err = c.loadFile(origin{loc, stem + strings.ToUpper(ext), suffix != "", depth}) // as saved on Windows
					}
					if err != nil && !errors.Is(err, fs.ErrNotExist) {
						return nil, err
					}
					nodes = append(found, nodes...)
				}
			}
		}
	}
	return nodes, nil
}

func (c *collector) loadFile(o origin) (nodes []*node, err error) {
	name := o.name()
	if c.loaded[name] {
		return nil, nil
	}
	data, err := c.readFile(o.loc.tree, o.file)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("%s: %w", name, err)
	case o.depth > 1+maxImportDepth:
		return nil, fmt.Errorf("imports are nested more than %d deep", maxImportDepth)
	}
	c.loaded[name] = true
	documents, err := c.server.parsed.parse(name, data, c.share)
	if err != nil {
		return nil, err
	}
	if err := c.budget.AddFile(name, len(data), documents); err != nil {
		return nil, err
	}
	for i, d := range documents {
		if !d.Active(c.profiles) || !d.OnPlatform(c.server.platform) {
			continue
		}
		if err := c.budget.AddDocument(); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		n := &node{origin: o, document: scan(d), conditional: d.Conditional()}
		n.source.name = name
		if len(documents) > 1 {
			n.source.name = fmt.Sprintf("%s (document #%d)", name, i)
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

func suffixes(profiles []string) []string {
	all := []string{""}
	for _, profile := range profiles {
		all = append(all, "-"+profile)
	}
	return all
}

func withSuffix(file, suffix string) string {
	ext := path.Ext(file)
	return strings.TrimSuffix(file, ext) + suffix + ext
}
