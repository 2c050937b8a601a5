virga.client.services.owners.oauth2.relay: true # calls to owners carry the caller's token
