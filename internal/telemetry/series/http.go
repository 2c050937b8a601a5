package series

// Unknown is the value of a label that is not known.
const Unknown = "UNKNOWN"

// Methods are the values of a label for a request's method.
var Methods = [...]string{"GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS", "CONNECT", "TRACE", Other}

// MethodIndex returns a method's place in Methods. Those that HTTP does not define
// share one, since a client can send any number of them.
func MethodIndex(method string) uint32 {
	for i, known := range &Methods {
		if method == known {
			return uint32(i)
		}
	}
	return uint32(len(Methods) - 1)
}

// Outcome returns Spring's name for the class of a status.
func Outcome(status int) string {
	if class := status / 100; class >= 1 && class <= 5 {
		return [...]string{"INFORMATIONAL", "SUCCESS", "REDIRECTION", "CLIENT_ERROR", "SERVER_ERROR"}[class-1]
	}
	return Unknown
}
