package kafka

import (
	"regexp"
	"strings"
)

var (
	jaasOption = regexp.MustCompile(`([\w.$-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+))`)
	jaasEscape = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\'`, `'`, `\n`, "\n", `\r`, "\r", `\t`, "\t")
)

// jaasOptions returns the options of a JAAS entry, such as
//
//	org.apache.kafka.common.security.plain.PlainLoginModule required username="shop" password="s3cret";
func jaasOptions(entry string) map[string]string {
	options := map[string]string{}
	for _, match := range jaasOption.FindAllStringSubmatch(entry, -1) {
		options[match[1]] = jaasEscape.Replace(match[2]+match[3]) + match[4]
	}
	return options
}
