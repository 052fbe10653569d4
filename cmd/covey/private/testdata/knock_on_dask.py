"""Asks the scheduler what it is, trusting it, with the certificate and key that are given, if any."""

import asyncio
import ssl
import sys

import dask.config
from distributed.core import rpc


async def knock(credentials: list[str]) -> str:
    context = ssl.create_default_context(cafile=dask.config.get("distributed.comm.tls.ca-file"))
    context.check_hostname = False
    if credentials:
        context.load_cert_chain(credentials[0], credentials[1])
    address = dask.config.get("scheduler-address")
    try:
        async with rpc(address, connection_args={"ssl_context": context}, timeout=2) as scheduler:
            return str((await scheduler.identity())["type"])
    except OSError:
        return "refused"


print(asyncio.run(knock(sys.argv[1:])))
