# packages: nginx-light curl procps
# Serves a large file from several workers, across a reload.
sed -i 's/worker_processes auto/worker_processes 3/' /etc/nginx/nginx.conf
head -c 20M /dev/urandom >/var/www/html/large
nginx
eventually sh -c '[ "$(pgrep -c -u www-data nginx)" = 3 ]'
curl -sf http://127.0.0.1/large | cmp - /var/www/html/large
nginx -s reload
curl -sfZ 'http://[::1]/?[1-200]' >pages
[ "$(grep -c '<title>' pages)" = 200 ]
nginx -s quit
eventually test ! -e /run/nginx.pid
