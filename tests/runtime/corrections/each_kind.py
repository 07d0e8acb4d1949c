"""One correction of each kind, for the tests of what is sent."""

from piste import Append, Changes, HasData, Load, Transform


def correct_in_each_way(deploy):
    files = Load("raw.a", files="*.csv", columns={"id": "int"})
    when = HasData(Changes("raw.new", of=files))
    shop = deploy(files, Transform("mart.a", "select id from raw.new", write=Append(), when=when))
    shop.put("1.csv", "id\n1\n")
    shop.load("2.csv", "id\n2\n")
    unloaded = shop.unload("2.csv")
    assert (unloaded.failures, shop.rows("mart.a")) == ([], [(1,)])
    assert (shop.restore(unloaded.id).failures, shop.rows("mart.a")) == ([], [(1,), (2,)])
    assert (shop.rebuild("raw.a", downstream=True).failures, shop.rows("mart.a")) == ([], [(1,), (2,)])
    return shop
