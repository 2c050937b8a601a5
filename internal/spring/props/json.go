package props

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
)

var jsonString = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"`)

// JSONAsYAML respells JSON so that a YAML reader accepts it. YAML lacks some of JSON's
// escapes, such as the surrogate pairs that Jackson writes. The lines stay as they are,
// for errors and origins.
func JSONAsYAML(text []byte) []byte {
	text = jsonString.ReplaceAllFunc(text, func(quoted []byte) []byte {
		var s string
		if json.Unmarshal(quoted, &s) != nil {
			return quoted
		}
		return strconv.AppendQuote(nil, s)
	})
	return bytes.ReplaceAll(text, []byte("\t"), []byte(" ")) // no valid string holds a bare tab
}
