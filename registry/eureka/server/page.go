package server

import "net/http"

func (s *Server) servePage(w http.ResponseWriter, r *http.Request) {
	http.Redirect(w, r, "eureka/apps", http.StatusFound)
}
