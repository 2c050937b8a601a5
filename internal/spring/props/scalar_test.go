package props

import (
	"strings"
	"testing"
)

// The values are those that Spring Cloud Config Server serves.
func TestTypedScalars(t *testing.T) {
	long := "0x" + strings.Repeat("1", maxNumber)
	for kind, values := range map[Kind]map[string]string{
		Bool: {"off": "false", "YES": "true", "True": "true", `!!bool "on"`: "true"},
		Number: {
			"10_000": "10000", "010": "8", "-0_7": "-7", "+5": "5", "-0": "0", "0x1F": "31", "0b101": "5", `!!int "010"`: "8",
			"0xFFFFFFFFFFFFFFFFF": "295147905179352825855", "9223372036854775808": "9223372036854775808",
			"-1:30": "-90", "9999999:59:59": "1640261631", "190:20:30.15": "685230.15",
			"1e3": "1000.0", "1.10": "1.1", "1.": "1.0", "-.5": "-0.5", "09.5": "9.5", "-0.0": "-0.0", "!!float 1": "1.0",
			"0.001": "0.001", "0.0001": "1.0E-4", "1234567.0": "1234567.0", "12345678.0": "1.2345678E7",
		},
		NonFinite: {".inf": "Infinity", "-.INF": "-Infinity", "1e400": "Infinity", ".NaN": "NaN"},
		Null:      {"~": "", "NULL": ""},
		String: {
			"oFF": "oFF", "y": "y", "08": "08", "0o17": "0o17", "0X1F": "0X1F", "0_": "0_", "01:30": "01:30", "1:60": "1:60", "1e": "1e",
			"2001-12-14": "2001-12-14", "1.2.3": "1.2.3", "-.nan": "-.nan", "'off'": "off", `"010"`: "010", "!!str 010": "010", long: long,
		},
	} {
		for text, value := range values {
			key := map[Kind]string{String: "m." + value, Null: "m[null]"}[kind]
			if key == "" {
				key = "m[" + value + "]"
			}
			docs, err := Whole.ParseTyped("a.yml", []byte("m:\n  ? "+text+"\n  : "+text))
			if err != nil {
				t.Fatal(err)
			}
			if got, want := docs[0].Properties[0], (Property{key, value, 2, kind}); got != want {
				t.Errorf("%s: got %+v, want %+v", text, got, want)
			}
		}
	}
}

func TestTypedPropertiesMayBeLatin1(t *testing.T) {
	docs, err := Whole.ParseTyped("a.properties", []byte("a=Z\xfcrich\nb=Zürich\nc=off"))
	if got := describe(docs); err != nil || got != "a=Zürich@1 b=Zürich@2 c=off@3" {
		t.Errorf("got %q, %v", got, err)
	}
}
