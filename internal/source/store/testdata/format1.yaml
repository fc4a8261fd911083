# One bundle in format 1, cut into two short chunks.
apiVersion: v1
kind: SecretList
items:
- metadata:
    name: bundle-08c07051187ca5d47aa75782-e88869a38f28b0cae0822c86-0
    labels:
      store.waybill.dev/owner: "08c07051187ca5d47aa75782"
      store.waybill.dev/digest: "e88869a38f28b0cae0822c86"
    annotations:
      store.waybill.dev/owner: widgets
      store.waybill.dev/digest: sha256:0123
      store.waybill.dev/format: "1"
      store.waybill.dev/chunks: "2"
      store.waybill.dev/sha256: bd1fea89cb47a67e7cc5bf13c6717fb2dea2dd4966f08b44530c0bfbc943216a
  type: waybill.dev/bundle
  data:
    chunk: UEsDBBQAAAAIAAAAIQB7HLdaFwAAABUAAAAWAAAAbWFuaWZlc3RzL2FjY291bnQueWFtbMvOzEuxUghOLSrLTE51TE7OL80r4QIAUEsBAhQ=
- metadata:
    name: bundle-08c07051187ca5d47aa75782-e88869a38f28b0cae0822c86-1
    labels:
      store.waybill.dev/owner: "08c07051187ca5d47aa75782"
      store.waybill.dev/digest: "e88869a38f28b0cae0822c86"
    annotations:
      store.waybill.dev/owner: widgets
      store.waybill.dev/digest: sha256:0123
      store.waybill.dev/format: "1"
      store.waybill.dev/chunks: "2"
      store.waybill.dev/sha256: bd1fea89cb47a67e7cc5bf13c6717fb2dea2dd4966f08b44530c0bfbc943216a
  type: waybill.dev/bundle
  data:
    chunk: AxQAAAAIAAAAIQB7HLdaFwAAABUAAAAWAAAAAAAAAAAAAACAAQAAAABtYW5pZmVzdHMvYWNjb3VudC55YW1sUEsFBgAAAAABAAEARAAAAEsAAAAAAA==
