// Package httpurl checks the URLs of HTTP servers that are given in settings.
package httpurl

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strconv"
)

// Parse accepts an absolute http or https URL with no credentials. Its errors do
// not quote the URL, which may hold a password.
func Parse(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("want a URL such as http://host:8080/path")
	case u.User != nil:
		return nil, errors.New("the URL must not hold a user name or password")
	}
	if port, _ := strconv.Atoi(cmp.Or(u.Port(), "80")); port < 1 || port > 65535 {
		return nil, fmt.Errorf("%s is not a port", u.Port())
	}
	return u, nil
}
