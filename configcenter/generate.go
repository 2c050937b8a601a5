package configcenter

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// A generator fills the placeholders that no source has to give.
type generator = func(name, place string) (string, bool)

// generate knows random.* and the Java system properties that files use in
// paths and instance ids.
func (in inputs) generate(name, place string) (string, bool) {
	var path string
	switch name {
	case "user.home":
		path = cmp.Or(in.env.value("HOME"), in.env.value("USERPROFILE"))
	case "java.io.tmpdir":
		path = cmp.Or(in.env.value("TMPDIR"), in.env.value("TEMP"), "/tmp")
	case "PID":
		return strconv.Itoa(os.Getpid()), true
	case "user.dir":
		if in.dir != "" {
			path, _ = filepath.Abs(in.dir) // empty if the folder is gone
		}
	default:
		return in.seed.random(name, place)
	}
	return path, path != ""
}

// A seed makes each ${random.*} placeholder give the same value at every
// refresh, so that an instance id built from one does not change.
type seed string

func newSeed() seed { return seed(rand.Text()) }

var randomNumber = regexp.MustCompile(`^random\.(int|long)(?:[(\[] *(?:(-?\d+) *, *)?(-?\d+) *[)\]])?$`)

func (s seed) random(name, place string) (string, bool) {
	if !strings.HasPrefix(name, "random.") {
		return "", false
	}
	sum := sha256.Sum256([]byte(string(s) + place))
	switch name {
	case "random.value":
		return hex.EncodeToString(sum[:16]), true
	case "random.uuid":
		sum[6], sum[8] = sum[6]&0x0f|0x40, sum[8]&0x3f|0x80
		return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16]), true
	}
	m, n := randomNumber.FindStringSubmatch(name), binary.BigEndian.Uint64(sum[:])
	switch {
	case m == nil:
		return "", false
	case m[3] != "":
		low, lowErr := strconv.ParseInt(cmp.Or(m[2], "0"), 10, 64)
		high, highErr := strconv.ParseInt(m[3], 10, 64)
		if lowErr != nil || highErr != nil || low >= high {
			return "", false
		}
		return strconv.FormatInt(low+int64(n%uint64(high-low)), 10), true
	case m[1] == "int":
		return strconv.Itoa(int(int32(n))), true
	}
	return strconv.FormatInt(int64(n), 10), true
}
