# slow
# packages: postgresql
# Runs pgbench, crashes the server, and checks that the books balance after recovery.
export PATH=$(echo /usr/lib/postgresql/*/bin):$PATH PGDATA=$PWD/data PGHOST=/tmp PGUSER=postgres
chown postgres .
as postgres initdb
as postgres pg_ctl -w -l log -o '-k /tmp' start
pgbench -i -s 2
pgbench -c 8 -j 2 -t 250
as postgres pg_ctl -m immediate stop
as postgres pg_ctl -w -l log -o '-k /tmp' start
[ "$(psql -Atc 'select count(*), sum(delta) = (select sum(abalance) from pgbench_accounts) from pgbench_history')" = '2000|t' ]
as postgres pg_ctl stop
