virga.client.services.visits.oauth2.relay: true # calls to visits carry the caller's token
